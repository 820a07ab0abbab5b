import { stringifyJson } from '../../mcp/json.ts';
import type { Explanation } from '../explain.ts';
import { DRY_RUN, indented, toLines } from './text.ts';

export function explanationText(explanation: Explanation): string {
  const { file, target, step, grants, rules, effects, listed, args } = explanation;
  const at = (line: number): string => `${file}:${line}`.padEnd(file.length + 5);
  const findings = [...grants, ...rules].map(({ line, result, text }) => `${at(line)} ${result.padEnd(8)} ${text}`);
  const isIn = (is: boolean | undefined): string => (is === undefined ? 'undecided' : is ? 'shown' : 'hidden');
  return toLines([
    `${target}${step === undefined ? '' : `, in the step ${step}`}: ${verdictText(explanation)}`,
    '',
    ...indented(grants.length === 0 ? ['Neither "allow" nor a step grants it.', ...findings] : findings),
    ...indented(effects.map(({ line, text }) => `${at(line)} ${'effect'.padEnd(8)} ${text}`)),
    '',
    ...toldText(explanation),
    ...(args ? [`The upstream would get ${stringifyJson(args)}.`] : []),
    `It is ${isIn(listed.live)} in a live list, and ${isIn(listed.stable)} in a stable one.`,
    ...(explanation.enforced ? [] : [DRY_RUN]),
  ]);
}

function verdictText({ verdict, reason, file, line, detail, needs = [] }: Explanation): string {
  if (verdict === 'undecided') return `undecided. Give ${needs.map((name) => `--fact ${name}=VALUE`).join(' ')}`;
  if (verdict === 'allowed') return verdict;
  return `refused (${reason})${line ? ` by ${file}:${line}` : ''}${detail ? `: ${detail}` : ''}`;
}

function toldText({ verdict, reason, message }: Explanation): string[] {
  if (verdict !== 'refused') return [];
  if (message === undefined) return ['The caller is told that there is no such thing.'];
  const isAsking = reason === 'confirmation' || reason === 'approval';
  return [`${isAsking ? 'It waits until a person agrees to' : 'The model is told'}: ${message}`];
}
