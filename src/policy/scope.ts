import { type JsonObject, parseJson } from '../mcp/json.ts';
import { mapOf } from './cel/values.ts';
import { CostBudget } from './cost-budget.ts';
import { evaluate, Halt } from './evaluate.ts';
import { factValue } from './facts.ts';
import { withoutAbsent } from './input-schema.ts';
import { currentStep, valueIn } from './memory.ts';
import type { Declarations } from './model.ts';
import type { Situation, Target, User } from './types.ts';

/** What a decision is about, beyond its situation. */
export interface Subject {
  target?: Target;
  args?: JsonObject;
  result?: JsonObject;
  approver?: User;
}

const DEFAULT_ANNOTATIONS = { readOnlyHint: false, destructiveHint: true, idempotentHint: false, openWorldHint: true };
const READ_ONLY_ANNOTATIONS = { ...DEFAULT_ANNOTATIONS, destructiveHint: false };
const MAX_JSON_DEPTH = 128;

/** The variables of expressions, each worked out when it is first read. */
export class Scope {
  readonly policy: Declarations;
  readonly situation: Situation;
  readonly subject: Subject;
  readonly budget: CostBudget;
  #values?: Map<string, unknown>;

  constructor(policy: Declarations, situation: Situation, subject: Subject, budget = new CostBudget()) {
    this.budget = budget;
    this.policy = policy;
    this.situation = situation;
    this.subject = subject;
  }

  /** The same situation and budget, with another target, other arguments or a result. */
  with({ target = this.subject.target, args = this.subject.args, result }: Subject): Scope {
    return new Scope(this.policy, this.situation, { target, args, result }, this.budget);
  }

  /** Throws `Halt` for a fact that is not at hand. That is remembered too, since many rules may read the fact. */
  get(name: string): unknown {
    let value = this.#values?.get(name);
    if (value === undefined) {
      value = resolve(this, name);
      this.set(name, value);
    }
    if (value instanceof Halt) throw value;
    return value;
  }

  set(name: string, value: unknown): this {
    this.#values ??= new Map();
    this.#values.set(name, value);
    return this;
  }
}

function resolve(scope: Scope, name: string): unknown {
  const { policy, situation, subject } = scope;
  const { target } = subject;
  switch (name) {
    case 'user':
      return personOf(situation.user);
    case 'approver':
      return subject.approver && personOf(subject.approver);
    case 'step':
      return currentStep(policy, situation.memory);
    case 'conversation':
      return { id: situation.conversation.id, source: situation.conversation.source };
    case 'now':
      return new Date(situation.now);
    case 'args':
      return argsOf(asInput(scope, subject.args ?? {}), target);
    case 'result':
      return subject.result && resultOf(asInput(scope, subject.result));
    case 'uri':
      return target?.kind === 'resource' ? target.uri : undefined;
    case 'tool':
      return target && toolOf(target);
    case 'state':
    case 'userState':
      return mapOf([...policy[name]].map(([member, variable]) => [member, valueIn(variable, situation.memory)]));
    default:
      return resolveMember(scope, name);
  }
}

/** A larger input earns a larger budget for reading it. */
function asInput({ budget: { inputs } }: Scope, input: JsonObject): JsonObject {
  if (!inputs.includes(input)) inputs.push(input);
  return input;
}

const argsOf = (args: JsonObject, target: Target | undefined): JsonObject =>
  target?.kind === 'tool' && target.inputSchema ? withoutAbsent(target.inputSchema, args) : args;

const people = new WeakMap<User, unknown>();

export function personOf(user: User): unknown {
  const { id, roles, scopes, claims } = user;
  if (!people.has(user)) people.set(user, { id, roles, scopes, claims });
  return people.get(user);
}

function resolveMember(scope: Scope, name: string): unknown {
  const member = scope.policy.members.get(name);
  try {
    if (!member || 'lifetime' in member) return member && valueIn(member, scope.situation.memory);
    return 'expression' in member ? evaluate(member.expression, scope, (value) => value) : factValue(member, scope);
  } catch (error) {
    if (error instanceof Halt) return error;
    throw error;
  }
}

function toolOf(target: Target): unknown {
  if (target.kind === 'resource') return undefined;
  const given = Object.entries((target.kind === 'tool' && target.annotations) || {}).filter(
    ([, value]) => value != null,
  );
  const annotations = Object.fromEntries(given);
  const defaults = annotations.readOnlyHint === true ? READ_ONLY_ANNOTATIONS : DEFAULT_ANNOTATIONS;
  return { name: target.name, upstream: target.upstream ?? '', annotations: { ...defaults, ...annotations } };
}

/** A tool's result or a resource's contents, with `isError` filled in, all its `text`, and its `json`. */
function resultOf(result: JsonObject): unknown {
  const blocks = textBlocks(result.content ?? result.contents);
  const text = blocks.length > 0 ? blocks.join('\n') : undefined;
  const json = result.structuredContent ?? jsonIn(blocks[0]);
  const fields: JsonObject = { isError: false, ...result };
  // An upstream's own keys of these names do not count.
  if (text === undefined) delete fields.text;
  else fields.text = text;
  if (json === undefined) delete fields.json;
  else fields.json = json;
  return fields;
}

/** The texts of the blocks, those of embedded resources included. */
function textBlocks(blocks: unknown): string[] {
  const texts = Array.isArray(blocks) ? blocks.map((block) => block?.text ?? block?.resource?.text) : [];
  return texts.filter((text) => typeof text === 'string');
}

function jsonIn(text: string | undefined): unknown {
  // Most texts that are not JSON show it at once, and a parser that throws is slow.
  if (text === undefined || !/^\s*(?:[[{"]|-?\d|true|false|null)/.test(text)) return undefined;
  try {
    return parseJson(text, MAX_JSON_DEPTH);
  } catch {
    return undefined;
  }
}

/** For judging by identity alone. */
export const outsideAnyConversation = (user: User): Situation => ({
  user,
  conversation: { id: '', source: 'user' },
  memory: {},
  now: 0,
  fact: () => ({ unavailable: 'no conversation' }),
});
