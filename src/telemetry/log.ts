import { Console } from 'node:console';
import { pino } from 'pino';
import type { LogConfig } from '../config/telemetry.ts';
import type { Logger } from './types.ts';

const MAX_BACKLOG = 4 * 2 ** 20;

/** JSON lines on standard error. While a pipe there is blocked, lines past a backlog go to `onDrop` instead. */
export function createLog({ level }: LogConfig, onDrop: () => void): Logger {
  // A Console survives a closed pipe or a full disk, either of which would otherwise end the process.
  const stderr = new Console(process.stderr);
  return pino(
    { level, base: undefined, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    { write: (line) => (process.stderr.writableLength > MAX_BACKLOG ? onDrop() : stderr.log(line.trimEnd())) },
  );
}
