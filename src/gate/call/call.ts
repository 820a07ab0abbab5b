import type { JsonObject } from '../../mcp/json.ts';
import type { FactReading, Plan } from '../../policy/index.ts';
import type { DecisionRecord, Span } from '../../telemetry/types.ts';
import type { Upstream } from '../../upstream/types.ts';
import type { Snapshot } from '../conversation/memory.ts';
import type { Channel } from '../request.ts';
import type { ToolEntry } from '../view/tools.ts';
import type { Visit } from '../visit.ts';
import type { Round } from './rounds.ts';

/** What is called: a tool, a prompt or a resource. */
export interface Subject {
  plan: Plan;
  /** Absent for an action. */
  upstream?: Upstream;
  tool?: ToolEntry;
}

/** One round of a call, from its arrival to its reply. */
export interface Call extends Subject {
  visit: Visit;
  /** As the client named it. */
  name: string;
  /** As the client sent them. */
  args: JsonObject | undefined;
  channel: Channel;
  audit: DecisionRecord;
  span?: Span;
  /** What the round before left, if this is a retry after `input_required`. */
  round?: Round;
  /** What was remembered when the call was judged, and what is now. Absent if nothing could or had to be read. */
  judgedOn?: Snapshot;
  latest?: Snapshot;
  /** The limits and consents that it has met, once it may go. */
  tolls?: string[];
  /** While the upstream works: stops waiting, which leaves the outcome unknown. */
  abandon?(): void;
  /** The facts that it was judged on. */
  readings?: Map<string, FactReading>;
}
