import { isUtf8 } from 'node:buffer';
import { readFileSync, statSync } from 'node:fs';
import { getSystemErrorMap } from 'node:util';
import type { Problem } from '../yaml/problem.ts';

/** The files of one load. It remembers what it saw, missing files included, to tell whether that still holds. */
export interface Snapshot {
  /** The file's text, without a byte-order mark. Throws an Error that names the file and the cause. */
  read(file: string): string;
  /** Runs `look`, now and at each `changed`. */
  observe<T>(look: () => T): T;
  changed(): boolean;
}

/** No value if a problem is an error. */
export interface Parsed<T> {
  value?: T;
  problems: Problem[];
}

export function createSnapshot(): Snapshot {
  const seen: { look: () => unknown; was: string }[] = [];

  function observe<T>(look: () => T): T {
    const value = look();
    seen.push({ look, was: JSON.stringify(value) });
    return value;
  }

  return {
    observe,
    read(file) {
      observe(() => stamp(file));
      return readText(file);
    },
    changed: () => seen.some(({ look, was }) => JSON.stringify(look()) !== was),
  };
}

/** Differs after any write, and after a link on the way to the file is swapped. */
function stamp(file: string): string {
  try {
    const { ino, size, mtimeNs, ctimeNs } = statSync(file, { bigint: true });
    return `${ino} ${size} ${mtimeNs} ${ctimeNs}`;
  } catch (error) {
    return cannotRead(file, error);
  }
}

function readText(file: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(file);
  } catch (error) {
    throw new Error(cannotRead(file, error));
  }
  if (!isUtf8(bytes) || bytes.includes(0)) throw new Error(`${file} is not UTF-8 text. Save it as UTF-8.`);
  return new TextDecoder().decode(bytes);
}

export function cannotRead(path: string, error: unknown): string {
  const { errno = 0, message } = error as NodeJS.ErrnoException;
  return `Cannot read ${path}: ${getSystemErrorMap().get(errno)?.[1] ?? message}.`;
}

/** An error that is about a file as a whole. */
export const fileProblem = (file: string, message: string): Problem => ({
  file,
  line: 1,
  column: 1,
  message,
  severity: 'error',
});

/** What `parse` makes of the file's text; or, if that cannot be read, the problem. */
export function parseFile<T>(snapshot: Snapshot, file: string, parse: (text: string) => Parsed<T>): Parsed<T> {
  try {
    return parse(snapshot.read(file));
  } catch (error) {
    return { problems: [fileProblem(file, (error as Error).message)] };
  }
}
