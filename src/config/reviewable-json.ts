import { isObject, stringifyJson } from '../mcp/json.ts';

/** Controls, direction marks, zero-width and tag characters, variation selectors, and every space but the plain one. */
const INVISIBLE = /(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const LEADING_KEYS = ['name', 'title', 'type', 'description'];
const ONE_LINE = 100;

const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;

function orderedKeys(object: object): string[] {
  const keys = Object.keys(object).sort();
  return [...LEADING_KEYS.filter((key) => keys.includes(key)), ...keys.filter((key) => !LEADING_KEYS.includes(key))];
}

function layOut(value: unknown, indent: string): string {
  const inner = `${indent}  `;
  const enclose = (open: string, items: string[], close: string) => {
    const line = items.join(', ');
    if (line === '' || (indent !== '' && line.length <= ONE_LINE && !line.includes('\n'))) return open + line + close;
    return `${open}\n${inner}${items.join(`,\n${inner}`)}\n${indent}${close}`;
  };
  if (Array.isArray(value)) {
    const items = value.map((item) => layOut(item, inner));
    return enclose('[', items, ']');
  }
  if (!isObject(value)) return stringifyJson(value);
  const members = orderedKeys(value).map((key) => `${JSON.stringify(key)}: ${layOut(value[key], inner)}`);
  return enclose('{', members, '}');
}

/** JSON for a person to read and compare: indented, keys in a fixed order, and nothing in it that cannot be seen. */
export const reviewableJson = (value: unknown): string =>
  layOut(value, '').replace(INVISIBLE, (character) => character.split('').map(escapeUnit).join(''));
