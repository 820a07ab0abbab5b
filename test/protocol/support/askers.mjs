// The servers of test/upstream/support, with tools that ask the client every kind of question.
import { legacyServer, modernServer } from '../../upstream/support/sdk-servers.mjs';

const say = (value) => ({ content: [{ type: 'text', text: JSON.stringify(value) }] });
const QUESTIONS = {
  form: {
    method: 'elicitation/create',
    params: { message: 'Name?', requestedSchema: { type: 'object', properties: { name: { type: 'string' } } } },
  },
  url: { method: 'elicitation/create', params: { mode: 'url', message: 'Pay', url: 'https://pay.example/1' } },
  sampling: { method: 'sampling/createMessage', params: { messages: [], maxTokens: 5 } },
  roots: { method: 'roots/list' },
};
const SETS = { ...Object.fromEntries(Object.keys(QUESTIONS).map((key) => [key, [key]])), all: Object.keys(QUESTIONS) };

export async function legacyAsker(seen) {
  const { ResultSchema, RootsListChangedNotificationSchema } = await import('@modelcontextprotocol/sdk/types.js');
  const server = await legacyServer(seen);
  for (const [name, keys] of Object.entries(SETS)) {
    server.registerTool(`ask_${name}`, {}, async ({ sendRequest }) => {
      const withId = ({ method, params }) => ({
        method,
        params: params?.url ? { ...params, elicitationId: 'e' } : params,
      });
      return say(await Promise.all(keys.map((key) => sendRequest(withId(QUESTIONS[key]), ResultSchema))));
    });
  }
  let roots = [];
  server.server.setNotificationHandler(RootsListChangedNotificationSchema, async () => {
    ({ roots } = await server.server.listRoots());
  });
  server.registerTool('known_roots', {}, () => say(roots));
  return server;
}

export async function modernAsker(seen) {
  const { inputRequired } = await import('@modelcontextprotocol/server');
  const server = await modernServer(seen);
  for (const [name, keys] of Object.entries(SETS)) {
    server.registerTool(`ask_${name}`, {}, ({ mcpReq: { inputResponses } }) =>
      inputResponses
        ? say(keys.map((key) => inputResponses[key]))
        : inputRequired({ inputRequests: Object.fromEntries(keys.map((key) => [key, QUESTIONS[key]])) }),
    );
  }
  return server;
}
