import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { ROOT, run } from './processes.ts';

export const CHART = join(ROOT, 'helm');

/** The chart's own values files, as arguments of helm. */
export const PRESETS = {
  default: [],
  example: ['--values', join(CHART, 'ci/example-values.yaml')],
  platform: ['--values', join(CHART, 'ci/platform-values.yaml')],
};

export type Preset = keyof typeof PRESETS;

/** Runs helm with `values` on top of any others. */
export const helm = (args: string[], values = {}) =>
  run('helm', [...args, '--values', '-'], { input: JSON.stringify(values) });

export type Manifests = Awaited<ReturnType<typeof render>>;

/** The objects of the release `toolgate` in the namespace `tools`. */
export async function render(preset: Preset, values = {}) {
  const text = await helm(['template', 'toolgate', CHART, '--namespace', 'tools', ...PRESETS[preset]], values);
  const all = parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
  return {
    all,
    get(kind: string, name = 'toolgate') {
      const found = all.find((object) => object.kind === kind && object.metadata.name === name);
      if (!found) throw new Error(`The chart has no ${kind} ${name}`);
      return found;
    },
  };
}
