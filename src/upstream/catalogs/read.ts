import { hash } from 'node:crypto';
import { type JsonObject, stringifyJson } from '../../mcp/json.ts';
import { ErrorCode, type ListKind } from '../../mcp/protocol.ts';
import { OWN_SILENCE_MS, type Sender } from '../context.ts';
import type { Connection } from '../eras/types.ts';
import { explain, Fault, tooLarge } from '../fault.ts';
import type { Catalog } from '../types.ts';
import { defectOf, type ListName } from './definitions.ts';

/** A catalog, with a hash of each of its parts. */
export interface Snapshot {
  catalog: Catalog;
  hashes: Record<ListKind | 'whole', string>;
}

export interface Reading {
  snapshot: Snapshot;
  /** The shortest time for which the upstream calls any of it fresh. */
  ttlMs: number;
}

const LISTS = {
  tools: { capability: 'tools', method: 'tools/list', field: 'tools', key: 'name' },
  prompts: { capability: 'prompts', method: 'prompts/list', field: 'prompts', key: 'name' },
  resources: { capability: 'resources', method: 'resources/list', field: 'resources', key: 'uri' },
  templates: {
    capability: 'resources',
    method: 'resources/templates/list',
    field: 'resourceTemplates',
    key: 'uriTemplate',
  },
} as const;

const MAX_PAGES = 10_000;
/** So that a lesser list that hangs does not keep the tools from the first requests. */
const FIRST_LESSER_SILENCE_MS = 3000;
const RETRY_LESSER_MS = 5000;

/**
 * Reads every page of every list on offer, and the tools in any case, since some servers do not declare theirs. Only
 * declared tools must succeed: another list that fails stays as it was.
 */
export async function readLists(connection: Connection, sender: Sender, previous?: Catalog): Promise<Reading> {
  const { context } = connection.link;
  const { warnOnce, limits } = context;
  const { capabilities, instructions } = connection.server;

  let ttlMs = Number.POSITIVE_INFINITY;

  async function readList(list: ListName, silenceMs: number): Promise<JsonObject[]> {
    const { capability, method, field, key } = LISTS[list];
    if (list !== 'tools' && !capabilities[capability]) return [];
    const entries = new Map<unknown, JsonObject>();
    const cursors = new Set<string | undefined>();
    let size = 0;
    for (let cursor: string | undefined; !cursors.has(cursor); ) {
      if (cursors.add(cursor).size > MAX_PAGES)
        throw new Fault('unknown', `${method} has more than ${MAX_PAGES} pages`);
      const page = await readPage(connection, method, cursor, { sender, silenceMs });
      for (const entry of Array.isArray(page[field]) ? page[field] : []) {
        const defect = defectOf(list, entry);
        if (defect)
          warnOnce(
            { method, entry: stringifyJson(entry?.[key] ?? null), defect },
            'Left out a malformed entry of a list',
          );
        else if (!entries.has(entry[key])) entries.set(entry[key], entry);
      }
      if (typeof page.ttlMs === 'number') ttlMs = Math.min(ttlMs, page.ttlMs);
      cursor = typeof page.nextCursor === 'string' && page.nextCursor !== '' ? page.nextCursor : undefined;
      if (cursor !== undefined) size += stringifyJson(page).length;
      if (size > limits.upstreamMessage) throw tooLarge(limits.upstreamMessage);
    }
    return [...entries.values()];
  }

  const readLesser = (list: ListName): Promise<JsonObject[]> =>
    readList(list, previous ? OWN_SILENCE_MS : FIRST_LESSER_SILENCE_MS).catch((error: unknown) => {
      const { capability, method } = LISTS[list];
      if (capabilities[capability] && !context.closing) {
        warnOnce({ method, error: explain(error) }, 'A list of the upstream could not be read');
        ttlMs = Math.min(ttlMs, RETRY_LESSER_MS);
      }
      return previous?.[list] ?? [];
    });

  const declared = capabilities.tools ? await readList('tools', OWN_SILENCE_MS) : undefined;
  const [tools, prompts, resources, templates] = await Promise.all([
    declared ?? readLesser('tools'),
    ...(['prompts', 'resources', 'templates'] as const).map(readLesser),
  ]);
  const catalog = { capabilities, instructions, tools, prompts, resources, templates } as Catalog;

  return { snapshot: snapshotOf(catalog), ttlMs };
}

async function readPage(
  connection: Connection,
  method: string,
  cursor: string | undefined,
  options: { sender: Sender; silenceMs: number },
): Promise<JsonObject> {
  const reply = await connection.request({ method, params: { cursor } }, options).reply;
  if (reply instanceof Fault) throw reply;
  if ('result' in reply) return reply.result;
  if (reply.error.code === ErrorCode.methodNotFound) return {};
  throw new Fault('unknown', `The upstream answered ${method} with error ${reply.error.code}`, {
    cause: reply.error.message,
    status: 200,
  });
}

function snapshotOf(catalog: Catalog): Snapshot {
  const hashOf = (...parts: unknown[]): string => hash('sha256', stringifyJson(parts), 'base64');
  const lists = {
    tools: hashOf(catalog.tools),
    prompts: hashOf(catalog.prompts),
    resources: hashOf(catalog.resources, catalog.templates),
  };
  return { catalog, hashes: { ...lists, whole: hashOf(lists, catalog.capabilities, catalog.instructions) } };
}

export const changedLists = (before: Snapshot | undefined, after: Snapshot | undefined): ListKind[] =>
  (['tools', 'prompts', 'resources'] as const).filter((list) => before?.hashes[list] !== after?.hashes[list]);
