import type { ParseError } from '@marcbachmann/cel-js';
import { didYouMean } from '../../yaml/suggest.ts';
import { createChecker, RECORDS, runtime } from './environments.ts';
import { describeFailure, inOurWords } from './error.ts';
import { findReads } from './reads.ts';
import { rewrite } from './rewrite.ts';
import { fromJson, toJson } from './values.ts';

/**
 * An expression outside any policy, over one variable, from JSON to JSON. Throws an Error that says what is wrong with
 * `source`; so does the function if the expression fails, without quoting any data.
 */
export function compileStandalone(source: string, variable: 'claims' | 'user'): (json: unknown) => unknown {
  const run = compile(source, variable);
  return (json) => {
    try {
      return toJson(run({ [variable]: fromJson(json) }));
    } catch (error) {
      throw new Error(`${source}: ${describeFailure(error)}`);
    }
  };
}

function compile(source: string, variable: string): (variables: object) => unknown {
  try {
    const { ast } = runtime.parse(source);
    for (const [name = '', field] of findReads(ast)) {
      if (name !== variable) throw new Error(`Unknown name "${name}". Only "${variable}" is known here.`);
      const fields = Object.keys(RECORDS[name] ?? {});
      if (field && fields.length > 0 && !fields.includes(field))
        throw new Error(`Unknown field "${name}.${field}".${didYouMean(field, fields)}`);
    }
    const { error } = createChecker({ state: new Map(), userState: new Map() }).check(rewrite(ast, 'check'));
    if (error) throw error;
    return runtime.parse(rewrite(ast, 'run'));
  } catch (error) {
    const { summary, message } = error as ParseError;
    throw new Error(summary ? `This is not a valid expression: ${inOurWords(summary)}.` : message);
  }
}
