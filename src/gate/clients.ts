/** How a client behaves. It picks the listing mode and the conversation field, never a permission. */
export interface ClientProfile {
  listing: 'live' | 'stable';
  /** Keys of `_meta` that may hold the conversation id. */
  conversationFields: string[];
  sessionPerChat: boolean;
  /** It starts sign-in from an error result's `_meta`, and not from the status of a tool call. */
  challengeInResult?: boolean;
}

const CLAUDE_AI: ClientProfile = { listing: 'stable', conversationFields: [], sessionPerChat: false };

const CLIENTS: [name: RegExp, profile: ClientProfile][] = [
  [
    /^openai-mcp/,
    { listing: 'stable', conversationFields: ['openai/session'], sessionPerChat: false, challengeInResult: true },
  ],
  [/^codex-mcp-client$/, { listing: 'stable', conversationFields: ['threadId'], sessionPerChat: true }],
  [/^(claude-ai$|Anthropic\/)/, CLAUDE_AI],
  [/^Visual Studio Code/, { listing: 'stable', conversationFields: ['vscode.conversationId'], sessionPerChat: false }],
  [/^(claude-code|gemini-cli-mcp-client)$/, { listing: 'live', conversationFields: [], sessionPerChat: true }],
];

const ANY_OTHER: ClientProfile = {
  listing: 'live',
  conversationFields: CLIENTS.flatMap(([, profile]) => profile.conversationFields),
  sessionPerChat: true,
};

export function profileOf(name: string | undefined, anthropicClientHeader: unknown): ClientProfile {
  if (anthropicClientHeader !== undefined && anthropicClientHeader !== 'ClaudeCode') return CLAUDE_AI;
  return CLIENTS.find(([pattern]) => pattern.test(name ?? ''))?.[1] ?? ANY_OTHER;
}
