import { once } from 'node:events';
import { benchPath, launch, pinned } from '../rig/processes.ts';
import { median, spread } from '../rig/statistics.ts';
import { CLI, startToolgate } from '../subjects/toolgate.ts';
import type { Finding, Scenario } from './scenario.ts';

async function timeToReady(): Promise<number> {
  const gateway = await startToolgate();
  await gateway.stop();
  return gateway.startupMs;
}

async function timeCommand(command: string, file: string): Promise<number> {
  const start = performance.now();
  const child = launch(pinned('subject', [process.execPath, CLI, command, benchPath(`../policies/${file}`)]));
  const [code] = await once(child, 'exit');
  if (code !== 0) throw new Error(`toolgate ${command} exited with ${code}`);
  return performance.now() - start;
}

async function underASecond(work: string, time: () => Promise<number>, rounds: number): Promise<Finding> {
  const times: number[] = [];
  while (times.length < rounds) times.push(await time());
  return { work, measured: `${spread(times)} ms`, target: { text: 'under 1 s', met: median(times) < 1000 } };
}

export const startup: Scenario = {
  runs: [],
  judge: async (_medians, { rounds }) => [
    await underASecond('start to ready', timeToReady, rounds),
    await underASecond('toolgate validate', () => timeCommand('validate', 'giftgenius.yaml'), rounds),
    await underASecond('toolgate test', () => timeCommand('test', 'giftgenius.test.yaml'), rounds),
  ],
};
