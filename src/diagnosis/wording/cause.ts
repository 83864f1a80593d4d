/** A table from each kind of cause to its words. The facts that a kind needs are its function's parameter. */
export type Wording<Words> = Record<string, (facts: never) => Words>;

/** The causes that a table can put into words: each is a `kind` with its facts. */
export type CauseIn<Table extends Wording<unknown>> = {
  [Kind in keyof Table]: { kind: Kind } & (Table[Kind] extends (facts: infer Facts) => unknown ? Facts : never);
}[keyof Table];

export function wordsFor<Words>(table: Wording<Words>, cause: { kind: string }): Words {
  return table[cause.kind]!(cause as never);
}
