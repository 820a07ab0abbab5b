import { type JsonObject, stringifyJson } from '../mcp/json.ts';
import type { DecisionRecord } from './types.ts';

const MAX_NAME = 256;
const MAX_ROLES = 100;
const MAX_TEXT = 1024;

const clip = (text: string | undefined, max: number) =>
  text !== undefined && text.length > max ? `${text.slice(0, max)}…` : text;

const toMicroseconds = (ms: number | undefined) => ms && Math.round(ms * 1000) / 1000;

function namedArguments(args: JsonObject, names: string[]): JsonObject | undefined {
  const entries = names
    .filter((name) => Object.hasOwn(args, name) && args[name] !== undefined)
    .map((name) => {
      const text = stringifyJson(args[name]);
      return [name, text.length > MAX_TEXT ? clip(text, MAX_TEXT) : args[name]];
    });
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}

/** A decision as the audit has it: only the arguments in `argumentNames`, and no text of a caller's at full length. */
export const auditLine = (record: DecisionRecord, argumentNames: string[]): JsonObject => ({
  time: new Date(record.time).toISOString(),
  id: record.id,
  policy: record.policy,
  revision: record.revision,
  user: clip(record.user, MAX_NAME),
  issuer: record.issuer,
  roles: record.roles?.slice(0, MAX_ROLES).map((role) => clip(role, MAX_NAME)),
  conversation: clip(record.conversation, MAX_TEXT),
  conversationSource: record.conversationSource,
  client: clip(record.client, MAX_NAME),
  method: record.method,
  tool: clip(record.tool, MAX_TEXT),
  upstream: record.upstream,
  step: record.step,
  nextStep: record.nextStep,
  outcome: record.outcome,
  reason: record.reason,
  rule: record.rule,
  line: record.line,
  detail: clip(record.detail, MAX_TEXT),
  result: record.result,
  changedBy: record.changedBy,
  args: record.args && argumentNames.length > 0 ? namedArguments(record.args, argumentNames) : undefined,
  durationMs: toMicroseconds(record.durationMs),
  upstreamMs: toMicroseconds(record.upstreamMs),
  traceId: record.traceId,
});
