import { type Child, h } from '../dom.ts';
import { code, field, select, soft } from '../parts.ts';

/** What the form reads of a JSON Schema. */
interface Schema {
  type?: unknown;
  description?: string;
  enum?: unknown[];
  properties?: Record<string, Schema>;
  required?: string[];
}

export interface ArgumentsForm {
  fields: Child;
  /** An empty field is left out, even a required one, to show what then happens. Throws if one is not JSON. */
  read(): Record<string, unknown>;
}

/** A field for each property: text for a string, a choice where there are few values, and JSON for all else. */
export function argumentsForm(inputSchema: unknown): ArgumentsForm {
  const { properties = {}, required = [] } = (inputSchema ?? {}) as Schema;
  const inputs = Object.entries(properties).map(([name, schema]) => ({ name, schema, ...controlFor(schema) }));
  return {
    fields: inputs.map(({ name, schema, control }) =>
      field(
        [
          code(name),
          required.includes(name) && soft(' required'),
          schema.description && h('small', {}, schema.description),
        ],
        control,
      ),
    ),
    read() {
      const given = inputs.filter(({ control }) => control.value !== '');
      return Object.fromEntries(
        given.map(({ name, control: { value }, isText }) => [name, isText ? value : parse(name, value)]),
      );
    },
  };
}

function controlFor({ type, enum: values }: Schema): { control: HTMLElement & { value: string }; isText?: boolean } {
  const choices = values ?? (type === 'boolean' ? [true, false] : undefined);
  if (choices) {
    const options = choices.map((value): [string, string] => [JSON.stringify(value), String(value)]);
    return { control: select([['', ''], ...options], '') };
  }
  if (type === 'string') return { control: h('input', { autocomplete: 'off' }), isText: true };
  if (type === 'number' || type === 'integer') return { control: h('input', { inputmode: 'decimal' }) };
  return { control: h('textarea', { rows: 3, placeholder: 'JSON' }) };
}

function parse(name: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new Error(`${name} is not a number or JSON: ${(error as Error).message}`);
  }
}
