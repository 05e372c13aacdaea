/** Variables to set; undefined unsets one. */
export type Variables = Record<string, string | undefined>;

/** One word of a POSIX shell, whatever the text holds. */
export function quote(text: string): string {
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Each line ends in a semicolon, so that `eval $(…)` works even without its quotes. */
export function exportsOf(variables: Variables): string {
  const entries = Object.entries(variables);
  const unset = entries.filter(([, value]) => value === undefined).map(([name]) => name);
  const lines = entries.flatMap(([name, value]) => (value === undefined ? [] : `export ${name}=${quote(value)};`));
  return [...(unset.length > 0 ? [`unset ${unset.join(' ')};`] : []), ...lines].join('\n');
}
