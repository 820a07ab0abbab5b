import { atOnce, type Share } from '../common/fair-share.ts';
import { sampledStructureBytes } from '../common/memory.ts';

/** Shorter records take too little to count, whatever they hold. */
const SMALL_RECORD = 1024;

/** The time and the memory that a caller has for reading state. A small call can bring in a large one. */
export interface Allowance {
  share: Pick<Share, 'pace' | 'received'>;
  /** Counts so many bytes until the request ends. A returned promise waits for room, or rejects with `Overloaded`. */
  hold?(bytes: number): Promise<void> | undefined;
}

export const UNLIMITED: Allowance = { share: { pace: atOnce, received: () => undefined } };

/** Charges for records that have been read, and reserves what they take with their decoded values. */
export function holdRecords({ share, hold }: Allowance, texts: (string | undefined)[]): Promise<void> | undefined {
  let bytes = 0;
  for (const text of texts) {
    if (!text || text.length <= SMALL_RECORD) continue;
    void share.received(text.length);
    bytes += text.length * 2 + sampledStructureBytes(text);
  }
  return bytes > 0 ? hold?.(bytes) : undefined;
}
