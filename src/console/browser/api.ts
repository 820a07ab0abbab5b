import type {
  ConversationState,
  Explanation,
  Overview,
  Played,
  Player,
  RoleTable,
  ToolDescription,
  Withheld,
  Workflow,
} from '../reports.ts';

interface Reads {
  overview: Overview;
  withheld: Withheld[];
  workflow: Workflow;
  table: RoleTable;
  tool: ToolDescription;
  explanation: Explanation;
  conversation: ConversationState;
}

export type Query = Record<string, string | undefined>;

const API = new URL('../api/', import.meta.url);
const TOKEN_KEY = 'toolgate-admin-token';

export class Unauthorised extends Error {}

/** The token lasts as long as the tab, and travels only in a header. */
export const token = {
  get: (): string | null => sessionStorage.getItem(TOKEN_KEY),
  set: (value: string): void => sessionStorage.setItem(TOKEN_KEY, value),
  forget: (): void => sessionStorage.removeItem(TOKEN_KEY),
};

/** Leaves out what is empty. */
export const queryText = (query: Query): string =>
  new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))).toString();

/** Rejects with the gateway's own words, unless the status is a success. */
export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (token.get()) headers.set('authorization', `Bearer ${token.get()}`);
  const response = await fetch(new URL(path, API), { ...init, headers });
  if (response.ok) return response;
  throw new (response.status === 401 ? Unauthorised : Error)(await response.text());
}

export const read = async <Name extends keyof Reads>(name: Name, query: Query = {}): Promise<Reads[Name]> =>
  (await request(`${name}?${queryText(query)}`)).json();

async function play<Answer>(act: string, body: object): Promise<Answer> {
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
  return (await request(`playground/${act}`, init)).json();
}

export const listTools = (player: Player): Promise<string[]> => play('list', player);

export const callTool = (player: Player, tool: string, args: object): Promise<Played> =>
  play('call', { ...player, tool, args });
