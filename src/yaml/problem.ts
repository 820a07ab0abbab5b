export interface Problem {
  file: string;
  line: number;
  column: number;
  message: string;
  severity: 'error' | 'warning';
  /** The line of source that the problem is on. */
  excerpt?: string;
}

/** `FILE:LINE:COLUMN message`, then the line with a caret under the place. */
export function formatProblem({ file, line, column, message, severity, excerpt }: Problem): string {
  const heading = `${file}:${line}:${column} ${severity === 'warning' ? 'warning: ' : ''}${message}`;
  if (!excerpt?.trim()) return heading;
  const indent = excerpt.slice(0, column - 1).replace(/[^\t]/gu, ' ');
  return `${heading}\n  ${excerpt}\n  ${indent}^`;
}
