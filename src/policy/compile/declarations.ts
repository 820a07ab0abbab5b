import { createChecker } from '../cel/environments.ts';
import { readsOf } from '../cel/reads.ts';
import { memberName } from '../cel/rewrite.ts';
import { fromJson, kindOf } from '../cel/values.ts';
import type { Declarations, Fact, Lifetime, Variable } from '../model.ts';
import type { FactSource, PolicySource } from '../schema.ts';
import type { Context, Path, Reporter } from './context.ts';
import { ANY_TARGET, compileArguments, compileExpression, compileTemplate } from './expression.ts';
import { compileName } from './selector.ts';

/** Compiles a policy's steps, variables and facts, which everything else in it refers to. */
export function declare(reporter: Reporter, source: PolicySource): Context {
  const [state, userState] = [
    declareVariables(reporter, source, 'state'),
    declareVariables(reporter, source, 'userState'),
  ];
  const declared: Declarations = {
    steps: Object.entries(source.steps).map(([name, { purpose }]) => ({
      ...reporter.placeOf(['steps', name]),
      name,
      purpose,
    })),
    state,
    userState,
    facts: new Map(),
    members: new Map(
      [...state.values(), ...userState.values()].map((variable) => [
        memberName(variable.lifetime, variable.name),
        variable,
      ]),
    ),
  };
  /** Facts are compiled as they are first read, so these are the ones that wait for each other. */
  const waiting: string[] = [];

  const context: Context = {
    ...reporter,
    declared,
    upstreams: source.upstreams,
    factNames: Object.keys(source.facts),
    checker: createChecker({ state, userState }),
    readsOfFact(name, from) {
      const factSource = source.facts[name];
      if (waiting.includes(name)) {
        reporter.error(
          from,
          `A fact cannot depend on itself: ${[...waiting.slice(waiting.indexOf(name)), name].join(' reads ')}.`,
        );
      } else if (factSource && !declared.facts.has(name)) {
        waiting.push(name);
        const fact = compileFact(context, name, factSource);
        waiting.pop();
        declared.facts.set(name, fact);
        declared.members.set(memberName('facts', name), fact);
      }
      return declared.facts.get(name)?.reads ?? [];
    },
  };

  for (const name of context.factNames) context.readsOfFact(name, []);
  for (const step of declared.steps) {
    const notYet = source.steps[step.name]?.notYet;
    if (notYet !== undefined) step.notYet = compileTemplate(context, notYet, [...step.path, 'notYet'], ANY_TARGET);
    refuseTemplate(context, step.purpose, [...step.path, 'purpose']);
  }
  return context;
}

export function refuseTemplate(reporter: Reporter, text: string | undefined, path: Path): void {
  if (text?.includes('{{'))
    reporter.error(path, 'Clients keep this text from before any conversation starts, so it cannot hold {{ }}.');
}

function declareVariables(reporter: Reporter, source: PolicySource, lifetime: Lifetime): Map<string, Variable> {
  return new Map(
    Object.entries(source[lifetime]).map(([name, json]) => {
      const initial = fromJson(json);
      const place = reporter.placeOf([lifetime, name]);
      if (typeof json === 'number' && !Number.isFinite(json))
        reporter.error(place.path, 'A number must be finite to be stored.');
      return [name, { ...place, lifetime, name, initial, kind: kindOf(initial) }];
    }),
  );
}

function compileFact(
  context: Context,
  name: string,
  { tool, args, resource, value, errors, refresh }: FactSource,
): Fact {
  const path = ['facts', name];
  if (tool === undefined && resource === undefined)
    context.incomplete(path, 'Say where this fact is read: add "tool" or "resource".');
  if (resource !== undefined && (tool !== undefined || args))
    context.error([...path, 'resource'], 'A fact has a "tool" with its "args", or a "resource", not both.');
  if (tool?.includes('*')) context.error([...path, 'tool'], 'A fact calls one tool, so its name cannot hold "*".');

  const source: Fact['source'] =
    resource === undefined
      ? {
          tool: compileName(context, tool ?? '', [...path, 'tool']),
          args: compileArguments(context, args ?? {}, [...path, 'args'], ANY_TARGET),
        }
      : { resource: compileTemplate(context, resource, [...path, 'resource'], ANY_TARGET) };
  const picked = compileExpression(context, value, [...path, 'value'], [...ANY_TARGET, 'result']);
  const reads = readsOf(picked, ...('tool' in source ? source.args.values() : [source.resource])).filter(
    ([root]) => root !== 'result',
  );
  return {
    ...context.placeOf(path),
    name,
    source,
    value: picked,
    errors,
    refreshMs: refresh,
    reads: [...new Set(reads)],
  };
}
