import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { CONFIG_FILE } from '../config/config-file.ts';
import { serveGateway } from '../serve.ts';

export const command = new Command('serve')
  .description('Run the gateway.')
  .option('-c, --config <file>', 'the configuration', CONFIG_FILE)
  .action(async ({ config }: { config: string }) => {
    // Hundreds of calls at once convince V8 that every call's objects live long, which slows all later calls.
    setFlagsFromString('--no-allocation-site-pretenuring');
    // After an idle spell V8 leaves so little room that a few large results start each full collection.
    setFlagsFromString('--heap-growing-percent=100');
    const starting = serveGateway(config);
    // One failed request must not end every other conversation's.
    process.on('unhandledRejection', (error) => console.error(error));
    // Listening from the start, because these signals would otherwise kill the process.
    process.on('SIGHUP', async () => (await starting).reload());
    for (const signal of ['SIGTERM', 'SIGINT']) {
      process.once(signal, async () => {
        await (await starting).close();
        process.exit(0);
      });
    }
    await starting;
  });
