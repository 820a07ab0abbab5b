import { cpus } from 'node:os';
import type { Sample } from './load/drive.ts';
import type { Samples } from './measure.ts';
import { spread } from './rig/statistics.ts';
import type { Finding, Options } from './scenarios/scenario.ts';

/** Markdown that is also readable as it stands. */
function printTable(header: string[], rows: string[][]): void {
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (cells: string[]) => `| ${widths.map((width, at) => (cells[at] ?? '').padEnd(width)).join(' | ')} |`;
  console.log(`\n${[header, widths.map((width) => '-'.repeat(width)), ...rows].map(line).join('\n')}`);
}

export function printMethod(): void {
  console.log(`Node ${process.version} on ${cpus()[0]?.model}, one core for each subject.`);
  console.log('Figures are medians, with the lowest and the highest in brackets.');
}

export function printSamples(samples: Samples, { rounds, seconds }: Options): void {
  if (samples.size === 0) return;
  const rows = [...samples].map(([name, taken]) => {
    const of = (figure: keyof Sample, digits = 0) =>
      spread(
        taken.map((sample) => sample[figure]),
        digits,
      );
    return [name, of('perSecond'), of('cpuMicros'), of('latencyMs', 2)];
  });
  console.log(`\n${rounds} interleaved rounds of ${seconds} s:`);
  printTable(['Run', 'Per second', 'CPU µs each', 'Latency, ms'], rows);
}

export function printFindings(findings: Finding[]): void {
  const rows = findings.map(({ work, measured, target }) =>
    target ? [work, measured, target.text, target.met ? 'met' : 'MISSED'] : [work, measured],
  );
  printTable(['Work', 'Measured', 'Target', 'Verdict'], rows);
}
