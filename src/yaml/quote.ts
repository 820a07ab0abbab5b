import { lineAt, lineStart } from './lines.ts';

const BLOCK_KEY = /^\s*(?:- +)*([\w./*-]+): +/;
const FLOW_KEY = /[{,]\s*([\w./*-]+): +/g;
const COLLECTION = /^(\{\s*[\w./*-]+: |\[\s*\{)/;

export const quote = (text: string): string =>
  text.includes('"') ? `'${text.replaceAll("'", "''")}'` : JSON.stringify(text);

/**
 * ` Put it in quotes: key: "value"` for the entry at `offset`, or nothing. It works on the text, because it is wanted
 * where the parser has misread the value. `keepComment` takes what follows ` #` as part of the value.
 */
export function adviseQuotes(text: string, offset: number, keepComment = false): string {
  const entry = quotedEntry(lineAt(text, offset), offset - lineStart(text, offset), keepComment);
  return entry ? ` Put it in quotes: ${entry}` : '';
}

function quotedEntry(line: string, column: number, keepComment: boolean): string | undefined {
  const block = BLOCK_KEY.exec(line);
  if (block && !COLLECTION.test(line.slice(block[0].length))) {
    const value = line.slice(block[0].length);
    return `${block[1]}: ${quote((keepComment ? value : value.replace(/\s#\s.*/, '')).trim())}`;
  }
  const flow = [...line.matchAll(FLOW_KEY)].findLast(({ index }) => index < column);
  return flow && `${flow[1]}: ${quote(flowValue(line.slice(flow.index + flow[0].length)))}`;
}

/** Up to the next key of the enclosing `{ }`, or its end. */
function flowValue(rest: string): string {
  let depth = 0;
  for (const { 0: token, index } of rest.matchAll(/[[({]|[\])}]|,\s*[\w.]+: /g)) {
    if ('[({'.includes(token)) depth++;
    else if (depth === 0) return rest.slice(0, index).trim();
    else if (token.length === 1) depth--;
  }
  return rest.trim();
}
