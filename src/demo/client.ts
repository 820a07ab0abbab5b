import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { VERSION } from '../version.ts';

export interface Connected {
  client: Client;
  /** Ends the session too. */
  close(): Promise<void>;
}

/** The official client, with a session, so that its lists follow the step. */
export async function connect(name: string, endpoint: string, token: string): Promise<Connected> {
  const client = new Client({ name, version: VERSION });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  const transport = new StreamableHTTPClientTransport(new URL(endpoint), { requestInit });
  await client.connect(transport);
  return { client, close: () => transport.terminateSession().finally(() => client.close()) };
}
