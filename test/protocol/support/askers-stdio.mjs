import { legacyAsker, modernAsker } from './askers.mjs';

const seen = { cancelled: 0 };
if (process.argv[2] === 'legacy') {
  const { StdioServerTransport } = await import('@modelcontextprotocol/sdk/server/stdio.js');
  await (await legacyAsker(seen)).connect(new StdioServerTransport());
} else {
  const { serveStdio } = await import('@modelcontextprotocol/server/stdio');
  serveStdio(() => modernAsker(seen), { legacy: process.argv[2] === 'both' ? 'serve' : 'reject' });
}
