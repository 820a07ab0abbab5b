import { atOnce, type Share } from '../common/fair-share.ts';
import { sampledStructureBytes } from '../common/memory.ts';

/** Shorter records take too little to count, whatever they hold. */
const SMALL_RECORD = 1024;

/** The time and the memory that a caller has for reading state. A small call can bring in a large one. */
export interface Allowance {
  share: Pick<Share, 'pace' | 'received' | 'timed'>;
  /** Counts so many bytes until the request ends. A returned promise waits for room, or rejects with `Overloaded`. */
  hold?(bytes: number): Promise<void> | undefined;
}

export const UNLIMITED: Allowance = { share: { pace: atOnce, received: () => undefined, timed: atOnce } };

const isLarge = (text: string | undefined): text is string => text !== undefined && text.length > SMALL_RECORD;

/** Runs `decode` as a step of the caller's share, unless all the records are small. */
export const decodeRecords = <T>(
  { share }: Allowance,
  texts: (string | undefined)[],
  decode: () => T,
): T | Promise<T> => (texts.some(isLarge) ? share.pace(decode) : decode());

/** Charges for records that have been read, and reserves what they take with their decoded values. */
export function holdRecords({ share, hold }: Allowance, texts: (string | undefined)[]): Promise<void> | undefined {
  let bytes = 0;
  for (const text of texts) {
    if (!isLarge(text)) continue;
    void share.received(text.length);
    bytes += text.length * 2 + sampledStructureBytes(text);
  }
  return bytes > 0 ? hold?.(bytes) : undefined;
}
