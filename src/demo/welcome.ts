import { Meta, MODERN_VERSION } from '../mcp/protocol.ts';
import type { Demo } from './start.ts';

/** A 2026-era call needs no handshake, so it is one command. */
function curlCommand({ endpoint, tokens }: Demo, tool: string): string {
  const _meta = { [Meta.protocolVersion]: MODERN_VERSION, [Meta.clientCapabilities]: {} };
  const body = { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: tool, _meta } };
  return [
    `curl -sS -w '\\n' --noproxy '*' ${endpoint}`,
    `-H 'Authorization: Bearer ${tokens.user}'`,
    `-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'`,
    `-H 'MCP-Protocol-Version: ${MODERN_VERSION}' -H 'Mcp-Method: tools/call' -H 'Mcp-Name: ${tool}'`,
    `-d '${JSON.stringify(body)}'`,
  ].join(' \\\n  ');
}

/** What `toolgate demo` prints once it runs. */
export const welcome = (demo: Demo, policy: string): string => `GiftGenius is running behind Toolgate.

  Endpoint  ${demo.endpoint}
  Console   ${demo.adminUrl}
  Policy    ${policy} (edits apply within 2 s)
  Audit     ${demo.auditFile}

User token:
${demo.tokens.user}

Admin token:
${demo.tokens.admin}

Try to pay before choosing a gift:

${curlCommand(demo, 'checkout')}

For a whole purchase, run "toolgate demo --tour" (in a clone: "npm start -- --tour"). Ctrl-C stops the demo.`;
