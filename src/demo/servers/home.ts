import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';
import { listen, type RunningServer } from './listen.ts';
import { answer } from './results.ts';

const STAYS_OPEN_MS = 60_000;

interface Door {
  openUntil: number;
}

/** Starts GiftGenius's smart home: a 2026-era MCP server with one front door, the same for every caller. */
export function startHome(): Promise<RunningServer> {
  const door: Door = { openUntil: 0 };
  return listen(toNodeHandler(createMcpHandler(() => createHome(door))));
}

function createHome(door: Door): McpServer {
  const server = new McpServer({ name: 'giftgenius-home', version: '1.0.0' });
  const status = () => {
    const closed = Date.now() >= door.openUntil;
    return answer(`The door is ${closed ? 'closed' : 'open'}.`, { closed });
  };
  const keepOpenUntil = (time: number) => {
    door.openUntil = time;
    return status();
  };

  server.registerTool(
    'door_status',
    { description: 'Tell whether the front door is closed.', annotations: { readOnlyHint: true } },
    status,
  );
  server.registerTool(
    'open_door',
    { description: 'Open the front door for the courier. It swings shut after a minute.' },
    () => keepOpenUntil(Date.now() + STAYS_OPEN_MS),
  );
  server.registerTool('close_door', { description: 'Close the front door now.' }, () => keepOpenUntil(0));
  return server;
}
