import { WORKLOADS, type Workload } from '../load/workloads.ts';
import { format } from '../rig/statistics.ts';
import { bareRelay, direct, FLOOR, PEERS, sdkProxy } from '../subjects/peers.ts';
import type { Contender } from '../subjects/subject.ts';
import { TOOLGATE } from '../subjects/toolgate.ts';
import { type Finding, type Medians, nameOf, type Run, type Scenario } from './scenario.ts';

const { call, list, loneCall, reconnecting } = WORKLOADS;
const { embedded, redis } = TOOLGATE;

const runsOf = (workload: Workload, contenders: Contender[]): Run[] => contenders.map((each) => [workload, each]);

/** Compares `run` with the fastest of `rivals`. `times` is the target. */
function compare(medians: Medians, run: Run, rivals: Run[], times?: number): Finding {
  const rival = rivals.reduce((best, each) => (medians(each).perSecond > medians(best).perSecond ? each : best));
  const [ours, theirs] = [medians(run), medians(rival)];
  const [ratio, cpuRatio] = [ours.perSecond / theirs.perSecond, theirs.cpuMicros / ours.cpuMicros];
  return {
    work: nameOf(run),
    measured: `${format(ratio, 2)}x ${rival[1].name} (${format(cpuRatio, 2)}x by CPU time)`,
    target: times === undefined ? undefined : { text: `${times}x`, met: ratio >= times },
  };
}

const race = (rivals: Run[], entries: [run: Run, times?: number][]): Scenario => ({
  runs: [...entries.map(([run]) => run), ...rivals],
  judge: (medians) => entries.map(([run, times]) => compare(medians, run, rivals, times)),
});

const floorOf = (workload: Workload): [Run][] => runsOf(workload, FLOOR).map((run) => [run]);

/** The fastest peers serve only stdio upstreams, so Toolgate runs with one too. */
export const calls = race(runsOf(call, PEERS), [
  [[call, embedded], 4],
  [[call, redis], 3],
  [[call, TOOLGATE.stdio], 4],
  [[call, bareRelay]],
  ...floorOf(call),
]);

export const effects = race(
  runsOf(call, PEERS),
  [WORKLOADS.effect, WORKLOADS.limit].flatMap((workload) => runsOf(workload, [embedded, redis])).map((run) => [run, 2]),
);

const { rows20, rows500, streamedRows20 } = WORKLOADS;

export const results20 = race(runsOf(rows20, PEERS), [
  [[rows20, embedded], 3],
  [[streamedRows20, embedded], 3],
  [[rows20, TOOLGATE.stdio], 3],
]);

export const results500 = race(runsOf(rows500, PEERS), [
  [[rows500, embedded], 3],
  [[rows500, TOOLGATE.stdio], 3],
]);

export const lists = race(runsOf(list, PEERS), [[[list, embedded], 10], [[list, redis]], ...floorOf(list)]);

export const chatgpt = race(runsOf(reconnecting, [sdkProxy]), [[[reconnecting, embedded], 3], [[reconnecting, redis]]]);

const { modernCall, modernList, streamedCall, liveEffect, refusal, resource } = WORKLOADS;

/** These have no target. Each is set against the plain call of a 2025 client to a 2026 upstream. */
export const paths = race(
  [[call, embedded]],
  [
    ...runsOf(call, [TOOLGATE.legacyUpstream, TOOLGATE.fact]),
    ...runsOf(modernCall, [embedded, TOOLGATE.legacyUpstream]),
    ...[modernList, streamedCall, liveEffect, refusal, resource].map((workload): Run => [workload, embedded]),
  ].map((run) => [run]),
);

function addedLatency(medians: Medians, contender: Contender, underMs?: number): Finding {
  const added = medians([loneCall, contender]).latencyMs - medians([loneCall, direct]).latencyMs;
  return {
    work: nameOf([loneCall, contender]),
    measured: `${format(added, 3)} ms added`,
    target: underMs === undefined ? undefined : { text: `under ${underMs} ms`, met: added < underMs },
  };
}

export const latency: Scenario = {
  runs: runsOf(loneCall, [embedded, redis, ...FLOOR, direct]),
  judge: (medians) => [
    addedLatency(medians, embedded, 0.5),
    addedLatency(medians, redis, 1),
    ...FLOOR.map((floor) => addedLatency(medians, floor)),
  ],
};

function costAtScale(medians: Medians, contender: Contender, atMost?: number): Finding {
  const cost = medians([call, contender]).cpuMicros / medians([call, embedded]).cpuMicros;
  return {
    work: nameOf([call, contender]),
    measured: `${format(cost, 2)}x the CPU time with 40 tools`,
    target: atMost === undefined ? undefined : { text: `at most ${atMost}x`, met: cost <= atMost },
  };
}

export const scale: Scenario = {
  runs: runsOf(call, [embedded, TOOLGATE.large, TOOLGATE.largeStep]),
  // With all 2,000 in the step, every hint names them twice: the answer itself is 40 times longer.
  judge: (medians) => [costAtScale(medians, TOOLGATE.large, 1.5), costAtScale(medians, TOOLGATE.largeStep)],
};
