import { connectClients, driveClients, echo } from '../load/workloads.ts';
import { residentBytes } from '../rig/processes.ts';
import { format, median, spread } from '../rig/statistics.ts';
import { startToolgate } from '../subjects/toolgate.ts';
import type { Finding, Scenario } from './scenario.ts';

const [KB, MB] = [1024, 1024 * 1024];
const WARM_UP_CALLS = 200;
/** Linear growth keeps the cost per byte level. From 8 MB to 32 MB, quadratic growth would raise it fourfold. */
const TOLERANCE = 2;

interface Cost {
  bytes: number;
  timesMs: number[];
  /** How far the first call raised resident memory. For small results, the peak of start-up hides it. */
  peakBytes: number;
}

/** On a new gateway, since the peak of a process only rises. */
async function costOf(bytes: number, stream: boolean, rounds: number): Promise<Cost> {
  const gateway = await startToolgate();
  const clients = await connectClients(gateway, 1);
  const driver = (size: number) => driveClients(gateway, clients, echo('echo', undefined, { bytes: size, stream }), 1);
  await driver(KB)({ tasks: WARM_UP_CALLS });

  const [drive, before] = [driver(bytes), residentBytes(gateway.pid, 'VmRSS')];
  await drive({ tasks: 1 });
  const peakBytes = residentBytes(gateway.pid, 'VmHWM') - before;
  const timesMs: number[] = [];
  while (timesMs.length < rounds) timesMs.push((await drive({ tasks: 1 })).latencyMs);
  await gateway.stop();
  return { bytes, timesMs, peakBytes };
}

async function judgeForm(form: string, stream: boolean, rounds: number): Promise<Finding[]> {
  const measure = (bytes: number) => costOf(bytes, stream, rounds);
  const small = [await measure(KB), await measure(MB)];
  const [middle, large] = [await measure(8 * MB), await measure(32 * MB)];
  const growth = (figure: (cost: Cost) => number) => figure(large) / large.bytes / (figure(middle) / middle.bytes);
  const [time, memory] = [growth((cost) => median(cost.timesMs)), growth((cost) => cost.peakBytes)];
  const row = ({ bytes, timesMs }: Cost, peak = ''): Finding => ({
    work: `a result of ${format(bytes / KB)} KB, as ${form}`,
    measured: `${spread(timesMs, 1)} ms${peak}`,
  });
  return [
    ...small.map((cost) => row(cost)),
    ...[middle, large].map((cost) => row(cost, `, peak +${format(cost.peakBytes / MB)} MB`)),
    {
      work: `cost per byte from 8 MB to 32 MB, as ${form}`,
      measured: `${format(time, 2)}x the time, ${format(memory, 2)}x the memory`,
      target: { text: `linear (under ${TOLERANCE}x)`, met: time < TOLERANCE && memory < TOLERANCE },
    },
  ];
}

export const sizes: Scenario = {
  runs: [],
  judge: async (_medians, { rounds }) => [
    ...(await judgeForm('JSON', false, rounds)),
    ...(await judgeForm('a stream', true, rounds)),
  ],
};
