import { lstatSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Command, InvalidArgumentError } from 'commander';
import { counted } from '../authoring/print/text.ts';
import { type Draft, draftConfig, draftPolicy, draftTest, isGranted } from '../authoring/scaffold.ts';
import { CONFIG_FILE, readConfig } from '../config/config-file.ts';
import { createLock, formatLock, LOCK_FILE } from '../config/lock.ts';
import { readCatalog } from '../upstream/read-catalog.ts';
import { list } from './values.ts';

const SCHEMAS = fileURLToPath(new URL('../../schemas', import.meta.url));

interface Options {
  name: string;
  header?: Record<string, string>;
  env?: string[];
}

function header(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ''] = /^([^:]+):\s*(.*)$/.exec(text) ?? [];
  if (!name) throw new InvalidArgumentError('Write "Name: value".');
  return { ...earlier, [name]: value };
}

/** It names files too, and those must not be taken for a configuration, a lock file or a test. */
function upstreamName(text: string): string {
  if (/^[a-z][\w-]*$/i.test(text) && text !== 'toolgate') return text;
  throw new InvalidArgumentError('Use letters, digits, "_" and "-", start with a letter, and do not use "toolgate".');
}

function upstreamFor(words: string[], { header: headers, env }: Options): Draft['upstream'] {
  const literal = words.map((word) => word.replaceAll('${', () => '$${'));
  const [first = '', second] = literal;
  const isUrl = /^(\w+:\/\/|[\w.-]+:\d+(\/|$))/.test(first);
  if (isUrl && second !== undefined) throw new Error('Give one URL, or "--" and a command.');
  return {
    ...(isUrl ? { url: first } : { command: literal }),
    ...(headers && { headers }),
    ...(env && { env: Object.fromEntries(env.map((name) => [name, `\${${name}}`])) }),
  };
}

/** Tells editors where the file's JSON Schema is. */
const withSchema = (file: string, kind: string, text: string): string =>
  `# yaml-language-server: $schema=${relative(dirname(file), SCHEMAS)}/${kind}.schema.json\n${text}`;

async function init(words: string[], options: Options): Promise<void> {
  const { name } = options;
  const [policyFile, testFile] = [`policies/${name}.yaml`, `policies/${name}.test.yaml`];
  const taken = [CONFIG_FILE, policyFile, testFile, LOCK_FILE].filter((file) =>
    lstatSync(file, { throwIfNoEntry: false }),
  );
  if (taken.length > 0) throw new Error(`Nothing was written, since this folder already has ${taken.join(', ')}.`);

  const upstream = upstreamFor(words, options);
  const { value, problems } = readConfig({ auth: 'none', upstreams: { [name]: upstream } });
  const settings = value?.config.upstreams[name];
  if (!value || !settings) throw new Error(problems.map(({ message }) => message).join('\n'));
  const lock = createLock([[name, (await readCatalog(name, settings, value.config)).tools]]);
  const tools = [...new Map(lock.tools(name).map((tool) => [tool.name, tool])).values()];

  const draft = { name, upstream, tools };
  const files: [file: string, text: string, note: string][] = [
    [CONFIG_FILE, withSchema(CONFIG_FILE, 'config', draftConfig(draft)), 'the configuration'],
    [
      policyFile,
      withSchema(policyFile, 'policy', draftPolicy(draft)),
      `grants ${tools.filter(isGranted).length} of ${counted(tools.length, 'tool')}: the read-only ones`,
    ],
    [testFile, withSchema(testFile, 'test', draftTest(draft)), 'its test'],
    [LOCK_FILE, formatLock(lock), 'the tools as they are now; "toolgate lock" accepts changes'],
  ];
  mkdirSync(dirname(policyFile), { recursive: true });
  for (const [file, text, note] of files) {
    writeFileSync(file, text, { flag: 'wx' });
    console.log(`Wrote ${file.padEnd(testFile.length + 1)} ${note}`);
  }
  console.log(`\nEdit ${policyFile}, then run "toolgate validate", "toolgate test" and "toolgate serve".`);
}

export const command = new Command('init')
  .description('Read a server, and write a configuration, a policy and a test for it in this folder.')
  .usage('[options] URL | -- COMMAND...')
  .argument('<server...>', 'the URL of a running server, or "--" and the command that starts one')
  .option('-n, --name <name>', 'of the upstream and its policy', upstreamName, 'server')
  .option('-H, --header <header>', `for a URL; may be repeated, as in 'Authorization: Bearer \${TOKEN}'`, header)
  .option('-e, --env <list>', 'for a command: variables to hand on, separated by commas', list)
  .action(init);
