import { mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

type Files = Record<string, string | Buffer>;

/** A folder with these files, removed when the test ends. */
export function tempFolder(files: Files = {}, finished = onTestFinished) {
  const root = mkdtempSync(join(tmpdir(), 'toolgate-config-'));
  finished(() => rmSync(root, { recursive: true, force: true }));
  const path = (...names: string[]) => join(root, ...names);
  let versions = 0;

  function write(files: Files, under = '') {
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(path(under, name)), { recursive: true });
      writeFileSync(path(under, name), content);
    }
  }

  /** Updates `mount` as the kubelet updates a ConfigMap: a new folder, then a swap of the `..data` link. */
  function project(mount: string, files: Files) {
    const version = `..version${++versions}`;
    write(files, join(mount, version));
    symlinkSync(version, path(mount, '..data_tmp'));
    renameSync(path(mount, '..data_tmp'), path(mount, '..data'));
    rmSync(path(mount, `..version${versions - 1}`), { recursive: true, force: true });
    if (versions === 1) for (const name of Object.keys(files)) symlinkSync(join('..data', name), path(mount, name));
  }

  write(files);
  return { root, path, write, project, config: path('toolgate.yaml') };
}
