// One caller who does all that the default limits allow, as a process: heavy-user.ts PORT AUTHORIZATION_LINE.
// It prints "started" when it begins and "done" when all is sent. What it has left open stays open until it is killed.
import { connect } from 'node:net';
import { LEGACY_VERSIONS } from '../../src/mcp/protocol.ts';
import { modernClient, type Params, resultOf } from './client.ts';
import { type Connection, openConnection } from './connection.ts';

const MB = 1_000_000;
const [port, authorization] = [Number(process.argv[2]), String(process.argv[3])];
const client = modernClient(authorization);

const times = (count: number, job: (index: number) => unknown) =>
  Promise.all(Array.from({ length: count }, (_, index) => job(index)));

const call = (name: string, args: object, conversation: string, connection = openConnection(port)) => {
  const params: Params = { name, arguments: { text: '', ...args }, _meta: { 'toolgate/conversation': conversation } };
  return client.request(connection, 'tools/call', params);
};

/** Sends the start of a request and reads nothing. */
function sendOnly(headers: string, body: string, length = body.length): void {
  const head = `POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\ncontent-type: application/json\r\n`;
  connect(port, '127.0.0.1')
    .on('error', () => {})
    .write(`${head}content-length: ${length}\r\n${headers}\r\n${body}`, 'latin1');
}

const unread: Connection = {
  send: (_method, headers, body = '') => new Promise(() => sendOnly(headers, body)),
  close() {},
};

async function openSessions(count: number): Promise<void> {
  const capabilities = { experimental: { padding: { text: 'x'.repeat(63_000) } } };
  const params = { protocolVersion: LEGACY_VERSIONS[0], capabilities, clientInfo: { name: 'bench', version: '1' } };
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method: 'initialize', params });
  const connection = openConnection(port);
  for (let opened = 0; opened < count; opened++) await connection.send('POST', '', body);
}

const seen = Array.from({ length: 5000 }, (_, index) => `id-${index}`);
resultOf(await call('lookup_5', { ids: seen }, 'ids'));
const [objects, text] = [{ list: Array(2.7 * MB).fill({}) }, { text: 'x'.repeat(8 * MB) }];

console.log('started');
void call('remember', { hang: true }, 'waiting', unread);
await Promise.all([
  call('lookup_6', { ids: Array(40_000).fill(seen.at(-1)) }, 'ids'),
  times(200, (index) => call('lookup_7', { index }, `approval-${index}`)),
  times(4, (index) => void call('remember', index % 2 ? objects : text, 'waiting', unread)),
  times(31, () => void call('spare_0', { bytes: 8 * MB }, 'unread', unread)),
  times(1000, () => sendOnly('', '', 100)),
  times(4, () => openSessions(1600)),
]);
console.log('done');
