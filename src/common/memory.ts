import { totalmem } from 'node:os';
import { getHeapStatistics } from 'node:v8';
import { endOfString } from '../mcp/json.ts';

/** The memory that this process may use: its container's limit, or else the machine's. */
export const processMemory = (): number => Math.min(process.constrainedMemory() || totalmem(), totalmem());

/** The memory that JavaScript values may take. Buffers and child processes need the other half of the process's. */
export const heapMemory = (): number => Math.min(getHeapStatistics().heap_size_limit, processMemory() / 2);

const [QUOTE, COMMA, COLON, OPEN_LIST, OPEN_OBJECT] = [34, 44, 58, 91, 123];

/** What V8 takes for a list or an object, and for each value or key in one, rounded up. */
const CONTAINER_BYTES = 64;
const VALUE_BYTES = 16;
const SAMPLE_BYTES = 128;

function bytesFor(code: number): number {
  if (code === COMMA || code === COLON) return VALUE_BYTES;
  return code === OPEN_LIST || code === OPEN_OBJECT ? CONTAINER_BYTES : 0;
}

/**
 * About how much memory the structure of JSON text takes once it is parsed, on top of its characters: `[{},{},{}]`
 * takes 25 times its length, and one long string takes nothing. The count stops once it is past `enough`.
 */
export function structureBytes(json: string, enough = Number.POSITIVE_INFINITY): number {
  let bytes = 0;
  for (let at = 0; at < json.length && bytes <= enough; at++) {
    const code = json.charCodeAt(at);
    if (code === QUOTE) at = endOfString(json, at);
    else bytes += bytesFor(code);
  }
  return bytes;
}

/**
 * Like `structureBytes`, for a piece of JSON text, from a sample taken at random. It cannot tell where strings begin,
 * so it counts JSON inside a string too.
 */
export function sampledStructureBytes(piece: Buffer | string): number {
  const size = Math.min(piece.length, SAMPLE_BYTES);
  const start = Math.floor(Math.random() * (piece.length - size + 1));
  let bytes = 0;
  for (let at = start; at < start + size; at++)
    bytes += bytesFor(typeof piece === 'string' ? piece.charCodeAt(at) : (piece[at] as number));
  return Math.ceil((bytes * piece.length) / (size || 1));
}

/** Whether JSON text can be parsed without the risk of ending the process. */
export function fitsInHeap(json: string): boolean {
  const room = heapMemory() * 0.6;
  return structureBytes(json, room) <= room;
}
