import { once } from 'node:events';
import { createServer } from 'node:net';
import { Command, InvalidArgumentError } from 'commander';
import { type DemoOptions, GIFTGENIUS_POLICY, startDemo } from '../demo/start.ts';
import { playTour } from '../demo/tour.ts';
import { welcome } from '../demo/welcome.ts';

const [USUAL_PORT, USUAL_ADMIN_PORT] = [8080, 9090];

type Options = DemoOptions & { policy: string; tour?: boolean };

export const command = new Command('demo')
  .description('Run GiftGenius, a shop and a smart home, behind the gateway.')
  .option('--tour', 'play a purchase step by step, then exit')
  .option('--port <port>', `the endpoint's port (default: ${USUAL_PORT}, or a free one)`, parsePort)
  .option('--admin-port <port>', `the console's port (default: ${USUAL_ADMIN_PORT}, or a free one)`, parsePort)
  .option('--policy <file>', 'a policy for the upstreams shop and home', GIFTGENIUS_POLICY)
  .action((options: Options) => (options.tour ? runTour(options) : runUntilStopped(options)));

async function runTour(options: Options): Promise<void> {
  const demo = await startDemo(options);
  try {
    console.log(`An MCP client buys a gift through Toolgate, under ${options.policy}`);
    for await (const line of playTour(demo)) console.log(line);
  } finally {
    await demo.close();
  }
}

async function runUntilStopped({ port, adminPort, policy }: Options): Promise<void> {
  // The listeners stay, because under npm one Ctrl-C arrives twice.
  const stopped = new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, resolve);
  });
  const demo = await startDemo({
    port: port ?? (await ifFree(USUAL_PORT)),
    adminPort: adminPort ?? (await ifFree(USUAL_ADMIN_PORT)),
    policy,
  });
  console.log(welcome(demo, policy));
  await stopped;
  await demo.close();
}

function parsePort(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError('Write a number from 0 to 65535.');
  return Number(text);
}

async function ifFree(port: number): Promise<number | undefined> {
  const server = createServer().listen(port, '127.0.0.1');
  try {
    await once(server, 'listening');
    await once(server.close(), 'close');
    return port;
  } catch {
    return undefined;
  }
}
