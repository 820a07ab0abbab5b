import { EvaluationError } from '@marcbachmann/cel-js';

/** Why an expression has no value. The message goes to the audit, so it never quotes data. */
export class ExpressionError extends Error {}

/** The library's messages for these name types alone. */
const ABOUT_TYPES = new Set([
  'no_such_overload',
  'no_matching_overload',
  'invalid_logical_operand',
  'invalid_condition_type',
  'invalid_comprehension_range',
]);

/** The library's words for types, as the policy language has them. */
export const inOurWords = (text: string): string =>
  text
    .replace(/\bdyn<(.+?)>(?!>)/g, '$1')
    .replace(/\b(double|ExactNumber)\b(?!\()/g, 'number')
    .replace(/google\.protobuf\.(\w+)/g, (_whole, name: string) => name.toLowerCase())
    .replace(/\b_(?=[a-z]+\()/g, '');

/** Says why an evaluation failed without quoting any of the data that it read. */
export function describeFailure(error: unknown): string {
  if (error instanceof ExpressionError) return error.message;
  if (!(error instanceof EvaluationError)) return 'a function was given a value that it cannot take';
  if (error.code === 'no_such_key' && error.node?.op === '.') return `no such key "${error.node.args[1]}"`;
  return ABOUT_TYPES.has(error.code) ? inOurWords(error.summary) : error.code.replaceAll('_', ' ');
}
