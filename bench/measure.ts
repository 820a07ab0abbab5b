import { mkdirSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Driver, Sample } from './load/drive.ts';
import { median } from './rig/statistics.ts';
import { type Medians, nameOf, type Options, type Run } from './scenarios/scenario.ts';
import type { Subject } from './subjects/subject.ts';

/** The rounds of each run, by its name. */
export type Samples = Map<string, Sample[]>;

interface Lane {
  name: string;
  subject: Subject;
  drive: Driver;
  samples: Sample[];
}

const WARM_UP_ROUNDS = 2;
/** A process that has just started needs longer, until its hot code is compiled. */
const COLD_WARM_UP_ROUNDS = 6;
/** A process that has been idle is slow for a moment, so each round begins with this share that is not measured. */
const LEAD_IN = 0.3;

const warm = new Set<Subject>();

async function warmUp(run: Run, seconds: number): Promise<Lane> {
  const [name, [workload, contender]] = [nameOf(run), run];
  console.error(`Warming up ${name}`);
  const subject = await contender.start();
  const driver = await workload.prepare(subject);
  const drive: Driver = (until) =>
    driver(until).catch((cause) => Promise.reject(new Error(`"${name}" failed`, { cause })));
  await drive({ seconds: (warm.has(subject) ? WARM_UP_ROUNDS : COLD_WARM_UP_ROUNDS) * seconds });
  warm.add(subject);
  return { name, subject, drive, samples: [] };
}

/** In a round of their own, so that the profiler does not slow the measured ones. */
async function writeProfiles(lanes: Lane[], folder: string, seconds: number): Promise<void> {
  mkdirSync(folder, { recursive: true });
  for (const { name, subject, drive } of lanes) {
    await subject.profile?.(resolve(folder, `${name.replace(/\W+/g, '-')}.cpuprofile`), () => drive({ seconds }));
  }
}

/** Every run takes its turn in every round, so that a slow spell of the machine falls on all alike. */
export async function measure(runs: Run[], { rounds, seconds, profile }: Options): Promise<Samples> {
  const lanes: Lane[] = [];
  const distinct = new Map(runs.map((run) => [nameOf(run), run]));
  for (const run of distinct.values()) lanes.push(await warmUp(run, seconds));
  for (let round = 1; round <= rounds && lanes.length > 0; round++) {
    console.error(`Round ${round} of ${rounds}`);
    for (const { drive, samples } of lanes) {
      await drive({ seconds: LEAD_IN * seconds });
      samples.push(await drive({ seconds }));
    }
  }
  if (profile) await writeProfiles(lanes, profile, seconds);
  return new Map(lanes.map(({ name, samples }) => [name, samples]));
}

export const mediansOf =
  (samples: Samples): Medians =>
  (run) => {
    const rounds = samples.get(nameOf(run));
    if (!rounds) throw new Error(`"${nameOf(run)}" is not among the scenario's runs`);
    const of = (figure: keyof Sample) => median(rounds.map((sample) => sample[figure]));
    return { perSecond: of('perSecond'), cpuMicros: of('cpuMicros'), latencyMs: of('latencyMs') };
  };
