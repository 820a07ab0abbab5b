import type { Environment } from '@marcbachmann/cel-js';
import type { Problem } from '../../yaml/problem.ts';
import type { YamlSource } from '../../yaml/read.ts';
import type { Read } from '../cel/reads.ts';
import type { Declarations, Place } from '../model.ts';

export type Path = PropertyKey[];

/** Where the parts of the compiler report to. */
export interface Reporter extends YamlSource {
  problems: Problem[];
  placeOf(path: Path): Place;
  error(path: Path, message: string): void;
  /** An error about a key that is absent. Not reported if the schema failed, since the key may be there, misspelt. */
  incomplete(path: Path, message: string): void;
}

/** What the parts of the compiler share, once the policy's declarations are known. */
export interface Context extends Reporter {
  declared: Declarations;
  upstreams: string[];
  factNames: string[];
  checker: Environment;
  /** What a fact reads. `from` is the expression that asks. */
  readsOfFact(name: string, from: Path): Read[];
}

export function createReporter({ problemAt, textAt }: YamlSource, schemaFailed: boolean): Reporter {
  const problems: Problem[] = [];
  const error = (path: Path, message: string): void => void problems.push(problemAt(path, message));
  return {
    problemAt,
    textAt,
    problems,
    placeOf: (path) => ({ path, line: problemAt(path, '').line }),
    error,
    incomplete: schemaFailed ? () => {} : error,
  };
}
