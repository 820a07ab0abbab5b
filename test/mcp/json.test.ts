import fc from 'fast-check';
import { expect, test } from 'vitest';
import { canonicalJson, ExactNumber, JsonTooDeep, parseJson, RawJson, stringifyJson } from '../../src/mcp/json.ts';

const SEEDED = { seed: 1, numRuns: 500 };
const tricky = fc.string({ unit: fc.constantFrom('"', '\\', '[', '{', '}', '9007199254740993', '🎁', '\ud800', '$&') });
const json = fc.json({ stringUnit: tricky.filter(Boolean), maxDepth: 4 });
const depthOf = (value) =>
  value && typeof value === 'object' ? 1 + Math.max(0, ...Object.values(value).map(depthOf)) : 0;

/** A number's exact value, as its significant digits and their power of ten. */
function exactly(number: string) {
  const [, sign, whole, fraction = '', exponent = 0] = /^(-?)(\d+)(?:\.(\d+))?(?:e([+-]?\d+))?$/i.exec(number);
  const digits = (whole + fraction).replace(/^0+/, '');
  const significant = digits.replace(/0+$/, '');
  return (
    significant && `${sign}${significant}e${Number(exponent) - fraction.length + digits.length - significant.length}`
  );
}

test('JSON comes back as it went in', () => {
  fc.assert(
    fc.property(json, (text) => stringifyJson(parseJson(text)) === text),
    SEEDED,
  );
});

test('no number changes its value, wherever it stands', () => {
  const number = fc.stringMatching(/^-?(0|[1-9]\d{0,24})(\.\d{1,24})?([eE][+-]?\d{1,3})?$/);
  const property = fc.property(number, tricky, (digits, words) => {
    const [before, after] = [`[${JSON.stringify(words)},{"__proto__":`, '}]'];
    const written = stringifyJson(parseJson(before + digits + after));
    expect(written.startsWith(before)).toBe(true);
    expect(exactly(written.slice(before.length, -after.length))).toBe(exactly(digits));
  });
  fc.assert(property, { ...SEEDED, numRuns: 3000 });
  expect(parseJson('[9007199254740991,9007199254740993]')).toEqual([2 ** 53 - 1, new ExactNumber('9007199254740993')]);
});

test('what JSON.parse refuses is refused', () => {
  const soup = fc.string({ unit: fc.constantFrom(...'[]{}":,\\-.e0 ', '90071992547409931', '"a"'), maxLength: 6 });
  const accepts = (parse, text) => {
    try {
      return parse(text) !== undefined;
    } catch {
      return false;
    }
  };
  fc.assert(
    fc.property(soup, (text) => accepts(parseJson, text) === accepts(JSON.parse, text)),
    { ...SEEDED, numRuns: 5000 },
  );
});

test('the depth limit is exact, and holds before anything recurses', () => {
  const property = fc.property(json, (inner) => {
    const text = `[${inner}]`;
    const depth = depthOf(JSON.parse(text));
    expect(() => parseJson(text, depth)).not.toThrow();
    expect(() => parseJson(text, depth - 1)).toThrow(JsonTooDeep);
  });
  fc.assert(property, SEEDED);
  expect(() => parseJson('['.repeat(1e6), 128)).toThrow('limits.jsonDepth');
});

test('raw text is written as it is, in order', () => {
  const property = fc.property(fc.array(json), (texts) => {
    expect(stringifyJson(texts.map((text) => new RawJson(text)))).toBe(`[${texts}]`);
  });
  fc.assert(property, SEEDED);
});

test('canonical text ignores the order of keys, and nothing else', () => {
  const reversed = (text) =>
    JSON.parse(text, (_, item) =>
      item && typeof item === 'object' && !Array.isArray(item)
        ? Object.fromEntries(Object.entries(item).reverse())
        : item,
    );
  const property = fc.property(json, (text) => {
    const canonical = canonicalJson(JSON.parse(text));
    expect(canonicalJson(reversed(text))).toBe(canonical);
    expect(JSON.parse(canonical)).toEqual(JSON.parse(text));
  });
  fc.assert(property, SEEDED);
});
