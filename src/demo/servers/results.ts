import type { CallToolResult } from '@modelcontextprotocol/server';

export const answer = (text: string, structuredContent: Record<string, unknown>): CallToolResult => ({
  content: [{ type: 'text', text }],
  structuredContent,
});

export const failure = (text: string): CallToolResult => ({ content: [{ type: 'text', text }], isError: true });
