import { decodePercents } from './uri.ts';

/** What some server takes a URI for, percent-decoded. */
export interface Reading {
  text: string;
  /** With the host in lower case. */
  folded: string;
  /** The optional parts that it ignores. */
  without: RegExp[];
}

/** Servers differ on whether these make another resource: a user name, a file's host, a fragment and a query. */
const OPTIONAL_PARTS = [/^([^/]*\/\/)[^/?#]*@/, /^(file:\/\/)[^/?#]+/, /^([^#]*)#.*/s, /^([^?#]*)\?[^#]*/];
const ESCAPED_DELIMITER = /%(2f|3f|23|40|25)/gi;

export const optionalPartsOf = (uri: string): RegExp[] => OPTIONAL_PARTS.filter((part) => part.test(uri));

let last: { uri: string; readings: Reading[] } | undefined;

/**
 * The URI as it is written and as `new URL` has it, each with and without its optional parts. An ordinary URI has one
 * reading. The last answer is kept, since every pattern of a policy asks about the same URI in turn.
 */
export function readingsOf(uri: string): Reading[] {
  if (last?.uri !== uri) last = { uri, readings: read(uri) };
  return last.readings;
}

function read(uri: string): Reading[] {
  const href = URL.parse(uri)?.href ?? uri;
  const spellings = (href === uri ? [uri] : [uri, href]).map((text) => ({
    text: decodeAllButDelimiters(text),
    without: [] as RegExp[],
  }));
  for (const part of OPTIONAL_PARTS) {
    for (const { text, without } of spellings.filter(({ text }) => part.test(text))) {
      spellings.push({ text: text.replace(part, '$1'), without: [...without, part] });
    }
  }
  const readings: Reading[] = [];
  for (const { text, without } of spellings) {
    for (const decoded of decodings(text))
      readings.push({ text: decoded, folded: withLowerCaseHost(decoded), without });
  }
  return readings;
}

const decodeAllButDelimiters = (text: string): string =>
  decodePercents(text.replace(ESCAPED_DELIMITER, (_, hex: string) => `%25${hex.toUpperCase()}`));

/** An escaped `/`, `?` or `#` is text to a server that parses first, and a delimiter to one that decodes first. */
function decodings(text: string): string[] {
  if (!text.includes('%')) return [text];
  const decodedFirst = text.replaceAll('%2F', '/').replaceAll('%3F', '?').replaceAll('%23', '#');
  return [...new Set([text, decodedFirst])].map((each) => each.replaceAll('%40', '@').replaceAll('%25', '%'));
}

const withLowerCaseHost = (uri: string): string => uri.replace(/^[^/]*\/\/[^/]*/, (origin) => origin.toLowerCase());
