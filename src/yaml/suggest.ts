import { distance } from 'fastest-levenshtein';

/** ` Did you mean "x"?` for the candidate that `word` most likely misspells, or nothing. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  let best: string | undefined;
  let least = Math.max(word.length > 3 ? 2 : 1, Math.floor(word.length / 3)) + 1;
  for (const candidate of candidates) {
    const edits = distance(word.toLowerCase(), candidate.toLowerCase());
    if (edits < least && candidate !== word) [best, least] = [candidate, edits];
  }
  return best === undefined ? '' : ` Did you mean "${best}"?`;
}
