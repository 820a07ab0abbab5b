import { canonicalJson } from '../mcp/json.ts';
import { fromJson, toJson, toText } from './cel/values.ts';
import { evaluate, evaluateArguments, Halt, policyError, render } from './evaluate.ts';
import type { Fact } from './model.ts';
import type { Scope } from './scope.ts';
import type { FactRequest } from './types.ts';
import { normaliseUri } from './uri.ts';

/** A fact's value as expressions read it. Throws `Halt` if it has yet to be read, or cannot be. */
export function readFact(fact: Fact, scope: Scope): unknown {
  const request = requestFor(fact, scope);
  const reading = scope.situation.fact(request);
  if (!reading) throw new Halt({ kind: 'needs', facts: [request] });
  if ('value' in reading) return fromJson(reading.value);
  if ('unavailable' in reading) throw unavailable(fact, reading.unavailable);
  if (reading.result.isError === true && !fact.errors) throw unavailable(fact, 'the tool answered with an error');
  return evaluate(fact.value, scope.with({ result: reading.result }), asData);
}

/** Throws unless the value is one that a listing can be remembered by. */
function asData(value: unknown): unknown {
  toJson(value);
  return value;
}

function requestFor({ name, source, refreshMs, line }: Fact, scope: Scope): FactRequest {
  if ('resource' in source) {
    const resource = render(source.resource, scope, (value) => encodeURIComponent(toText(value)));
    if (normaliseUri(resource) !== resource)
      throw new Halt(policyError(`facts.${name} (line ${line}): the URI is ambiguous`));
    return { key: `${name} ${resource}`, name, source: { resource }, refreshMs };
  }
  const args = source.args.size === 0 ? undefined : evaluateArguments(source.args, scope);
  const { name: tool, upstream } = source.tool;
  return {
    key: args ? `${name} ${canonicalJson(args)}` : name,
    name,
    source: { tool, upstream, args: args ?? {} },
    refreshMs,
  };
}

function unavailable({ name }: Fact, why: string): Halt {
  const message = 'Something that must be checked before this call cannot be read right now. Try again shortly.';
  return new Halt({ kind: 'refusal', reason: 'unavailable', message, detail: `facts.${name}: ${why}` });
}
