import { existsSync } from 'node:fs';
import { Command, Option } from 'commander';
import { originOf } from '../config/addresses.ts';
import { CONFIG_FILE, readConfig } from '../config/config-file.ts';
import type { Edit, StateReport } from '../gate/conversation/operate.ts';
import { type JsonObject, parseJson, stringifyJson } from '../mcp/json.ts';
import { formatProblem } from '../yaml/problem.ts';

const DEFAULT_URL = 'http://127.0.0.1:9090';
const ASSIGNMENT = /^(?:(state|userState)\.)?([^=]+)=(.*)$/s;

interface Options {
  user?: string;
  conversation?: string;
  policy?: string;
  issuer?: string;
  config?: string;
  url?: string;
  token?: string;
  json?: boolean;
}

export const command = new Command('state').description("Read or change a conversation's or a user's state.");

const subcommand = (name: string, description: string): Command =>
  command
    .command(name)
    .description(description)
    .option('-u, --user <id>', "the token's subject")
    .option('--conversation <id>', "the conversation; default: the user's own")
    .option('--policy <name>', 'if the gateway has several')
    .option('--issuer <url>', 'if the gateway trusts several')
    .option('-c, --config <file>', `where to find the admin address and token; default: ${CONFIG_FILE}`)
    .option('--url <url>', "the gateway's admin address")
    .addOption(new Option('--token <token>', 'the admin token').env('TOOLGATE_ADMIN_TOKEN'))
    .option('--json', 'print JSON');

subcommand('get', 'show the step and the variables').action((options: Options) => send('GET', options));

subcommand('reset', "start a conversation over or, with none named, forget the user's state").action(
  (options: Options) => send('DELETE', options),
);

subcommand('set', 'change the step or variables')
  .argument('[assignments...]', 'such as cartItems=2 or userState.verified=true; a value is JSON, or else text')
  .option('--step <name>', 'move to this step')
  .option('--settle', 'let tools whose last outcome is unknown be called again')
  .action((assignments: string[], { step, settle, ...options }: Options & Edit) => {
    if (assignments.length === 0 && !step && !settle) throw new Error('Give an assignment, --step or --settle.');
    return send('PATCH', options, { step, settle, ...variables(assignments) });
  });

function variables(assignments: string[]): Edit {
  const entries = { state: [] as [string, unknown][], userState: [] as [string, unknown][] };
  for (const assignment of assignments) {
    const [, scope, name, text] = ASSIGNMENT.exec(assignment) ?? [];
    if (name === undefined || text === undefined) throw new Error(`Write NAME=VALUE, not "${assignment}".`);
    entries[scope === 'userState' ? scope : 'state'].push([name, jsonOrText(text)]);
  }
  return { state: Object.fromEntries(entries.state), userState: Object.fromEntries(entries.userState) };
}

function jsonOrText(text: string): unknown {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

function adminAccess({ config, url, token }: Options): { url: string; token?: string } {
  const file = config ?? (!(url && token) && existsSync(CONFIG_FILE) ? CONFIG_FILE : undefined);
  if (file === undefined) return { url: url ?? DEFAULT_URL, token };
  const { value, problems } = readConfig(file);
  if (!value) throw new Error(problems.map(formatProblem).join('\n'));
  const { admin } = value.config;
  return { url: url ?? originOf(admin.listen), token: token ?? admin.token };
}

async function send(method: string, options: Options, edit?: Edit): Promise<void> {
  const { url, token } = adminAccess(options);
  if (!token)
    throw new Error('The admin token is needed: set admin.token in the configuration, or TOOLGATE_ADMIN_TOKEN.');

  const target = new URL('/api/state', url);
  for (const key of ['policy', 'issuer', 'user', 'conversation'] as const) {
    if (options[key] !== undefined) target.searchParams.set(key, options[key]);
  }
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const response = await fetch(target, { method, headers, body: edit && stringifyJson(edit) }).catch(() => {
    throw new Error(`No gateway answers at ${url}.`);
  });
  const text = await response.text();
  if (!response.ok)
    throw new Error(String((jsonOrText(text) as JsonObject).error ?? `${url} answered ${response.status}.`));
  console.log(options.json ? text : describe(parseJson(text) as StateReport));
}

function describe({
  policy,
  user,
  conversation,
  stored,
  step,
  state,
  userState,
  busy,
  unsettled,
}: StateReport): string {
  const assignments = (scope: string, values: JsonObject): string[] =>
    Object.entries(values).map(([name, value]) => `${scope}.${name} = ${stringifyJson(value)}`);
  return [
    `Policy ${policy}, user ${user}, conversation ${conversation}${stored ? '' : ' (nothing stored yet)'}`,
    ...(step === undefined ? [] : [`step = ${step}`]),
    ...assignments('state', state),
    ...assignments('userState', userState),
    ...(busy ? ['A call with effects is under way.'] : []),
    ...unsettled.map(({ tool, until }) => `${tool} is unsettled until ${until}.`),
  ].join('\n');
}
