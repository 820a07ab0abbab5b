import { cpuMicros, type Server } from '../rig/processes.ts';
import { median } from '../rig/statistics.ts';
import { type Connection, openConnection } from './connection.ts';

/** Does one unit of work and checks its answer. `turn` counts up from 0 and never repeats. */
export type Task = (connection: Connection, turn: number) => Promise<void>;

export interface Sample {
  perSecond: number;
  /** The server's CPU time for one task. */
  cpuMicros: number;
  /** The median time that one task took. */
  latencyMs: number;
}

/** Repeats the task until `seconds` have passed or `tasks` are done, and at least once on each connection. */
export type Driver = (until: { seconds?: number; tasks?: number }) => Promise<Sample>;

/** A closed loop: each connection sends its next request when the last one is answered. */
export function createDriver(server: Server, connections: number, task: Task): Driver {
  let turn = 0;

  return async ({ seconds = Infinity, tasks = Infinity }) => {
    const times: number[] = [];
    const [start, cpuAtStart, lastTurn] = [performance.now(), cpuMicros(server.pid), turn + tasks];

    async function repeat(connection: Connection): Promise<void> {
      let now = start;
      do {
        const before = now;
        await task(connection, turn++);
        now = performance.now();
        times.push(now - before);
      } while (now - start < seconds * 1000 && turn < lastTurn);
      connection.close();
    }

    await Promise.all(Array.from({ length: connections }, () => repeat(openConnection(server.port))));
    return {
      perSecond: (times.length * 1000) / (performance.now() - start),
      cpuMicros: (cpuMicros(server.pid) - cpuAtStart) / times.length,
      latencyMs: median(times),
    };
  };
}
