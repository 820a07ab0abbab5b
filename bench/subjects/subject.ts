import type { Server } from '../rig/processes.ts';

/** A process under test, with an MCP endpoint at /mcp. */
export interface Subject extends Server {
  /** The header line that identifies the user with this number; empty if the subject checks no tokens. */
  authorization(user: number): Promise<string>;
  /** Whether results must carry a hint. */
  hints: boolean;
  /** Writes a CPU profile of the time that `work` takes. */
  profile?(file: string, work: () => Promise<unknown>): Promise<void>;
}

/** A subject that starts when it is first needed. */
export interface Contender {
  name: string;
  start(): Promise<Subject>;
}
