import type { Sample } from '../load/drive.ts';
import type { Workload } from '../load/workloads.ts';
import type { Contender } from '../subjects/subject.ts';

export interface Options {
  rounds: number;
  seconds: number;
  soakMinutes: number;
  /** The folder for CPU profiles. */
  profile?: string;
}

export type Run = readonly [Workload, Contender];

export const nameOf = ([workload, contender]: Run): string => `${workload.name}: ${contender.name}`;

/** One line of the verdict. */
export interface Finding {
  work: string;
  measured: string;
  target?: { text: string; met: boolean };
}

/** Ten times the work may take this many times as long, and still count as linear. */
const TOLERANCE = 15;

export const linearGrowth = (usual: number, tenfold: number): Finding['target'] => ({
  text: `linear (under ${TOLERANCE}x)`,
  met: tenfold < usual * TOLERANCE,
});

/** The median of each figure over a run's rounds. */
export type Medians = (run: Run) => Sample;

export interface Scenario {
  /** Measured beforehand, interleaved with the runs of the other scenarios. */
  runs: Run[];
  judge(medians: Medians, options: Options): Finding[] | Promise<Finding[]>;
}
