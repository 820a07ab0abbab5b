import { existsSync } from 'node:fs';
import { basename, dirname, join, relative, resolve } from 'node:path';
import { Command, InvalidArgumentError, Option } from 'commander';
import { originOf } from '../config/addresses.ts';
import { isUrl } from '../config/auth.ts';
import { CONFIG_FILE } from '../config/config-file.ts';
import { type Deployment, loadDeployment } from '../config/load.ts';
import { DEV_ISSUER, DEV_JWKS, openDevKey } from '../identity/dev-token.ts';
import type { JsonObject } from '../mcp/json.ts';
import { duration } from '../yaml/duration.ts';
import { formatProblem } from '../yaml/problem.ts';
import { assignment, list } from './values.ts';

const DEFAULT_ENDPOINT = 'http://127.0.0.1:8080/mcp';

interface Options {
  config?: string;
  subject: string;
  roles?: string[];
  scopes?: string[];
  audience?: string[];
  lifetime: number;
  claim?: JsonObject;
}

function lifetime(text: string): number {
  const { data } = duration.safeParse(text);
  if (!data) throw new InvalidArgumentError('Write a duration such as 15m, 2h or 7d.');
  return data;
}

async function load(file: string | undefined): Promise<Deployment | undefined> {
  if (file === undefined && !existsSync(CONFIG_FILE)) return undefined;
  const { deployment, problems } = await loadDeployment(file ?? CONFIG_FILE);
  if (!deployment) throw new Error(problems.map(formatProblem).join('\n'));
  return deployment;
}

function endpoints({ config: { publicUrl, listen }, policies }: Deployment): string[] {
  if (!publicUrl && listen.port === 0)
    throw new Error('The port is not known before the gateway runs. Give --audience.');
  const base = publicUrl ?? originOf(listen);
  return policies.map(({ path }) => base + path);
}

async function token({ config, subject, roles, scopes, audience, lifetime, claim }: Options): Promise<void> {
  if (subject === '') throw new Error('--subject cannot be empty.');
  const deployment = await load(config);
  const { auth = 'none', folder = process.cwd() } = deployment?.config ?? {};
  const entry = auth === 'none' ? undefined : auth.find(({ issuer }) => issuer === DEV_ISSUER);
  const trusted = entry?.jwks && !isUrl(entry.jwks) && basename(entry.jwks) === DEV_JWKS ? entry.jwks : undefined;

  const audiences = audience ?? entry?.audience ?? (deployment ? endpoints(deployment) : DEFAULT_ENDPOINT);
  const key = await openDevKey(trusted ? dirname(resolve(folder, trusted)) : join(folder, '.toolgate'));
  console.log(await key.mint({ subject, roles, scopes, audience: audiences, lifetimeMs: lifetime, claims: claim }));
  if (trusted) return;
  console.error(`
A gateway accepts this token only if its configuration trusts the development key:

auth:
  issuer: ${DEV_ISSUER}
  jwks: ${relative(folder, key.auth.jwks)}

Whoever can read the key beside that file can be any user. Do not trust it in production.`);
}

export const command = new Command('token')
  .description('Print a development token, signed by a local key that is made on first use.')
  .option('-c, --config <file>', `the configuration that it is for (default: ${CONFIG_FILE}, if there is one)`)
  .option('-s, --subject <id>', "the user's id", 'developer')
  .option('-r, --roles <list>', 'roles, separated by commas', list)
  .option('--scopes <list>', 'scopes, separated by commas', list)
  .option('--audience <list>', `default: the configuration's endpoints, or else ${DEFAULT_ENDPOINT}`, list)
  .addOption(new Option('--lifetime <duration>', 'how long it lasts').argParser(lifetime).default(3_600_000, '1h'))
  .option('--claim <name=value>', 'a further claim, as JSON or else as text; may be repeated', assignment)
  .action(token);
