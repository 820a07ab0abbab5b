import { legacyServer, modernServer } from './sdk-servers.mjs';

const seen = { cancelled: 0 };
if (process.argv[2] === 'modern') {
  const { serveStdio } = await import('@modelcontextprotocol/server/stdio');
  serveStdio(() => modernServer(seen));
} else {
  const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
  await (await legacyServer(seen)).connect(new StdioServerTransport());
}
