import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import { findProgram } from '../../support/programs.ts';
import { cleanEnv } from './installs.ts';
import { run, tempFolder } from './processes.ts';

export interface Stage {
  /** Stands for the stage's `/`, and holds only what the Dockerfile put there. */
  root: string;
  workdir: string;
  env: Record<string, string>;
  user?: string;
  entrypoint: string[];
  cmd?: string[];
}

/** The files that .dockerignore lets through. It is a list of exceptions to `*`. */
function buildContext(checkout: string) {
  const context = tempFolder();
  for (const [, name] of readFileSync(join(checkout, '.dockerignore'), 'utf8').matchAll(/^!(.+)$/gm)) {
    cpSync(join(checkout, name), join(context, name), { recursive: true });
  }
  return context;
}

/** Follows the Dockerfile in empty folders, with Node 24 in place of the base image, and resolves to its last stage. */
export async function replayDockerfile(checkout: string): Promise<Stage> {
  const context = buildContext(checkout);
  const base = tempFolder();
  symlinkSync(findProgram('node24') ?? '', join(base, 'node'));
  const stages = new Map<string, Stage>();
  let stage: Stage;
  const inStage = (path: string) => join(stage.root, posix.resolve(stage.workdir, path));

  const instructions: Record<string, (words: string[]) => unknown> = {
    FROM([image, , name]) {
      if (!image.startsWith('node:24')) throw new Error(`Node 24 cannot stand in for ${image}`);
      stage = { root: tempFolder(), workdir: '/', env: { PATH: '/usr/local/bin:/usr/bin:/bin' }, entrypoint: [] };
      stages.set(name, stage);
    },
    WORKDIR([path]) {
      stage.workdir = path;
      mkdirSync(inStage('.'), { recursive: true });
    },
    ENV([setting]) {
      const [name, value] = setting.split('=');
      stage.env[name] = value.replace(/\$(\w+)/g, (_, other) => stage.env[other]);
    },
    COPY(words) {
      const from = words[0].startsWith('--from=') ? stages.get(words[0].slice('--from='.length))?.root : undefined;
      const target = words[words.length - 1];
      for (const source of words.slice(from ? 1 : 0, -1)) {
        const destination = inStage(target.endsWith('/') ? target + posix.basename(source) : target);
        cpSync(join(from ?? context, source), destination, { recursive: true, verbatimSymlinks: true });
      }
    },
    RUN(words) {
      const env = { ...cleanEnv(), ...stage.env, PATH: `${base}:${cleanEnv().PATH}` };
      return run('sh', ['-c', words.join(' ')], { cwd: inStage('.'), env });
    },
    USER([user]) {
      stage.user = user;
    },
    ENTRYPOINT(words) {
      stage.entrypoint = JSON.parse(words.join(' '));
    },
    CMD(words) {
      stage.cmd = JSON.parse(words.join(' '));
    },
    EXPOSE() {},
  };

  for (const [line] of readFileSync(join(checkout, 'Dockerfile'), 'utf8').matchAll(/^[^#\n].*/gm)) {
    const [instruction, ...words] = line.split(' ');
    await instructions[instruction](words);
  }
  return stage;
}

/**
 * Arguments for bubblewrap that run `command` as the stage's user, on a read-only root with the system's libraries,
 * Node 24, the stage's files, and `mounts` (inside: outside).
 */
export function containerArgs(stage: Stage, command: string[], mounts: Record<string, string> = {}) {
  const nodePrefix = dirname(dirname(realpathSync(findProgram('node24') ?? '')));
  const [uid, gid] = (stage.user ?? '0:0').split(':');
  const binds = { '/usr/local': nodePrefix, [stage.workdir]: join(stage.root, stage.workdir), ...mounts };
  return [
    // Killing bubblewrap then ends everything inside.
    ...['--unshare-pid', '--die-with-parent'],
    // The folders that bubblewrap makes by itself would be closed to other users.
    ...Object.keys(binds).flatMap((inside) => ['--dir', inside]),
    ...['/usr', '/bin', '/lib', '/lib64', '/etc/hosts'].flatMap((path) => ['--ro-bind-try', path, path]),
    ...Object.entries(binds).flatMap(([inside, outside]) => ['--ro-bind', outside, inside]),
    ...['--proc', '/proc', '--dev', '/dev', '--remount-ro', '/dev', '--remount-ro', '/', '--chdir', stage.workdir],
    ...['--clearenv', ...Object.entries(stage.env).flatMap((setting) => ['--setenv', ...setting])],
    // Anyone but root is unprivileged already, and cannot become another user.
    ...(process.getuid?.() === 0
      ? ['setpriv', '--reuid', uid, '--regid', gid, '--clear-groups', '--no-new-privs']
      : []),
    ...command,
  ];
}
