// What the conformance suite expects of a server, in the shape of 2026-07-28 and without a transport.
import { setTimeout as sleep } from 'node:timers/promises';

const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==';
const WAV = 'UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=';

const text = (words) => ({ type: 'text', text: words });
const image = { type: 'image', data: PNG, mimeType: 'image/png' };
const embedded = (uri) => ({ type: 'resource', resource: { uri, mimeType: 'text/plain', text: 'Embedded.' } });
const content = (...blocks) => ({ content: blocks });
const messages = (...blocks) => ({ messages: blocks.map((block) => ({ role: 'user', content: block })) });
const failure = (code, message, data) => Object.assign(new Error(message), { code, data });

const form = (properties, message = 'Please fill this in') => ({
  method: 'elicitation/create',
  params: { message, requestedSchema: { type: 'object', properties } },
});
const sample = (prompt) => ({ method: 'sampling/createMessage', params: { ...messages(text(prompt)), maxTokens: 50 } });
const ROOTS = { method: 'roots/list', params: {} };
const NAME = form({ name: { type: 'string' } });

/** Asks until every question has an answer. */
function asking(inputRequests, { inputResponses = {} }, requestState = undefined) {
  if (Object.keys(inputRequests).every((key) => inputResponses[key])) return undefined;
  return { resultType: 'input_required', inputRequests, requestState };
}
const asks =
  (inputRequests, requestState = undefined) =>
  (params) =>
    asking(inputRequests, params, requestState) ??
    content(text(`${params.requestState ?? 'Heard'}: ${JSON.stringify(params.inputResponses)}`));

async function thrice(say) {
  for (const step of [0, 50, 100]) {
    await say(step);
    await sleep(20);
  }
  return content(text('Done.'));
}
const logs = (_params, { notify }) =>
  thrice((step) => notify({ method: 'notifications/message', params: { level: 'info', data: `At ${step}` } }));

const titled = (...values) => values.map((value) => ({ const: value, title: value.toUpperCase() }));

const TOOLS = {
  test_simple_text: () => content(text('Some text.')),
  test_image_content: () => content(image),
  test_audio_content: () => content({ type: 'audio', data: WAV, mimeType: 'audio/wav' }),
  test_embedded_resource: () => content(embedded('test://embedded-resource')),
  test_multiple_content_types: () => content(text('Several:'), image, embedded('test://mixed')),
  test_error_handling: () => ({ ...content(text('It failed.')), isError: true }),
  test_tool_with_logging: logs,
  test_logging_tool: logs,
  test_tool_with_progress: ({ _meta: { progressToken } }, { notify }) =>
    thrice((progress) => notify({ method: 'notifications/progress', params: { progressToken, progress, total: 100 } })),
  test_sampling: (params) => asks({ reply: sample(params.arguments.prompt) })(params),
  test_elicitation: asks({ user: form({ username: { type: 'string' }, email: { type: 'string' } }) }),
  test_elicitation_sep1034_defaults: asks({
    defaults: form({
      name: { type: 'string', default: 'John Doe' },
      age: { type: 'integer', default: 30 },
      score: { type: 'number', default: 95.5 },
      status: { type: 'string', enum: ['active', 'inactive', 'pending'], default: 'active' },
      verified: { type: 'boolean', default: true },
    }),
  }),
  test_elicitation_sep1330_enums: asks({
    choices: form({
      untitledSingle: { type: 'string', enum: ['option1', 'option2'] },
      titledSingle: { type: 'string', oneOf: titled('value1', 'value2') },
      legacyEnum: { type: 'string', enum: ['opt1', 'opt2'], enumNames: ['One', 'Two'] },
      untitledMulti: { type: 'array', items: { type: 'string', enum: ['option1', 'option2'] } },
      titledMulti: { type: 'array', items: { anyOf: titled('value1', 'value2') } },
    }),
  }),
  test_streaming_elicitation: asks({ user_name: NAME }),
  test_missing_capability(_params, { capabilities }) {
    if (capabilities.sampling) return content(text('Capable.'));
    throw failure(-32021, 'Sampling is needed', { requiredCapabilities: { sampling: {} } });
  },
  test_trigger_tool_change: (_params, { grow }) => grow('tools') ?? content(text('Changed.')),
  test_trigger_prompt_change: (_params, { grow }) => grow('prompts') ?? content(text('Changed.')),
  test_input_required_result_elicitation: asks({ user_name: NAME }),
  test_input_required_result_sampling: asks({ capital_question: sample('The capital of France?') }),
  test_input_required_result_list_roots: asks({ client_roots: ROOTS }),
  test_input_required_result_request_state: asks({ confirm: form({ ok: { type: 'boolean' } }) }, 'state-ok'),
  test_input_required_result_tampered_state: asks({ confirm: form({ ok: { type: 'boolean' } }) }, 'sealed'),
  test_input_required_result_multiple_inputs: asks(
    { user_name: NAME, greeting: sample('Hi'), client_roots: ROOTS },
    's',
  ),
  test_input_required_result_multi_round: (params) =>
    (params.requestState === 'second' ? undefined : asking({ step1: NAME }, params, 'first')) ??
    asks({ step2: form({ color: { type: 'string' } }) }, 'second')(params),
  test_input_required_result_capabilities: (params, { capabilities }) =>
    asks({ ...(capabilities.elicitation && { NAME }), ...(capabilities.sampling && { hi: sample('Hi') }) })(params),
  test_custom_header: () => content(text('Routed.')),
  json_schema_2020_12_tool: () => content(text('Valid.')),
};

const SCHEMAS = {
  test_custom_header: { properties: { region: { type: 'string', 'x-mcp-header': 'Region' } }, required: ['region'] },
  json_schema_2020_12_tool: {
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    $defs: { address: { $anchor: 'addressDef', type: 'object' } },
    properties: { address: { $ref: '#/$defs/address' } },
    allOf: [{ anyOf: [{ required: ['phone'] }, { required: ['email'] }] }],
    ...Object.fromEntries(['if', 'then', 'else'].map((keyword) => [keyword, { required: ['phone'] }])),
    additionalProperties: false,
  },
};

const PROMPTS = {
  test_simple_prompt: () => messages(text('A prompt.')),
  test_prompt_with_arguments: ({ arguments: { arg1, arg2 } }) => messages(text(`arg1='${arg1}', arg2='${arg2}'`)),
  test_prompt_with_embedded_resource: (params) => messages(embedded(params.arguments.resourceUri), text('Read it.')),
  test_prompt_with_image: () => messages(image, text('Look at it.')),
  test_input_required_result_prompt: (params) =>
    asking({ user_context: form({ context: { type: 'string' } }) }, params) ?? messages(text('With context.')),
};

const RESOURCES = {
  'test://static-text': { mimeType: 'text/plain', text: 'Static.' },
  'test://static-binary': { mimeType: 'image/png', blob: PNG },
  'test://watched-resource': { mimeType: 'text/plain', text: 'Watched.' },
};

function read({ uri }) {
  const id = /^test:\/\/template\/(\w+)\/data$/.exec(uri)?.[1];
  const found = id ? { mimeType: 'application/json', text: JSON.stringify({ id }) } : RESOURCES[uri];
  if (!found) throw failure(-32602, 'Resource not found', { uri });
  return { contents: [{ uri, ...found }] };
}

export const CAPABILITIES = {
  tools: { listChanged: true },
  prompts: { listChanged: true },
  resources: {},
  completions: {},
  logging: {},
};

/** Handlers by method. Each takes the params and `{ notify, capabilities }`, and may throw a JSON-RPC error. */
export function offerings(announce: (list: string) => void) {
  const added = { tools: [], prompts: [] };
  const named = (list, table) => [...Object.keys(table), ...added[list]].map((name) => ({ name, description: name }));
  function grow(list) {
    added[list].push(`added_${added[list].length}`);
    announce(list);
  }
  return {
    'tools/list': () => ({
      tools: named('tools', TOOLS).map((tool) => ({ ...tool, inputSchema: { type: 'object', ...SCHEMAS[tool.name] } })),
    }),
    'tools/call': (params, client) => TOOLS[params.name](params, { ...client, grow }),
    'prompts/list': () => ({ prompts: named('prompts', PROMPTS) }),
    'prompts/get': (params) => PROMPTS[params.name](params),
    'resources/list': () => ({
      resources: Object.keys(RESOURCES).map((uri) => ({ uri, name: uri, description: uri })),
    }),
    'resources/templates/list': () => ({
      resourceTemplates: [{ uriTemplate: 'test://template/{id}/data', name: 'data' }],
    }),
    'resources/read': read,
    'completion/complete': () => ({ completion: { values: ['paris'] } }),
  };
}
