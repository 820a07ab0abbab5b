// Preloaded into the gateway. It lies idle until the benchmark asks, between rounds, for the heap or a profile.
import { writeFile } from 'node:fs/promises';
import { Session } from 'node:inspector/promises';

const inspector = new Session();

const COMMANDS = {
  heap() {
    globalThis.gc();
    return process.memoryUsage().heapUsed;
  },
  async startProfile() {
    inspector.connect();
    await inspector.post('Profiler.enable');
    await inspector.post('Profiler.setSamplingInterval', { interval: 250 });
    await inspector.post('Profiler.start');
  },
  async writeProfile(file) {
    const { profile } = await inspector.post('Profiler.stop');
    inspector.disconnect();
    await writeFile(file, JSON.stringify(profile));
  },
};

process.on('message', async ([name, argument]) => process.send({ value: await COMMANDS[name](argument) }));
