import { Command, Option } from 'commander';
import { buildGraph, type Graph } from '../authoring/graph.ts';
import { mermaid } from '../authoring/print/mermaid.ts';
import { tableMarkdown, tableText } from '../authoring/print/table.ts';
import { findSources, loadVersions } from '../authoring/project.ts';
import { buildTable } from '../authoring/table.ts';
import { type PolicyOptions, printJson, readingPolicies } from './policy-command.ts';
import { list } from './values.ts';

const FORMATS = { text: tableText, markdown: tableMarkdown, mermaid: ({ graph }: { graph: Graph }) => mermaid(graph) };

interface Options extends PolicyOptions {
  format: keyof typeof FORMATS;
  roles?: string[];
}

function table(paths: string[], { config, json, format, roles }: Options): void {
  const versions = loadVersions(findSources(paths, config));
  if (format === 'mermaid' && versions.length > 1) {
    throw new Error(`A diagram shows one policy. Give one of ${versions.map(({ policy }) => policy.file).join(', ')}.`);
  }
  const tables = versions.map(({ policy, offered }) => ({
    ...buildTable(policy, offered, roles && [roles]),
    graph: buildGraph(policy, offered),
  }));
  if (json) printJson(tables);
  else console.log(tables.map((each) => FORMATS[format](each)).join('\n\n'));
}

export const command = readingPolicies(new Command('table'))
  .description('Show which tools each role sees in each step, and why not the others.')
  .addOption(
    new Option('-f, --format <format>', 'mermaid draws the workflow')
      .choices(Object.keys(FORMATS))
      .default('text')
      .conflicts('json'),
  )
  .option('-r, --roles <list>', 'show just a user with these roles, separated by commas', list)
  .action(table);
