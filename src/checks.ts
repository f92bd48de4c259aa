/** One finding of `imsgc doctor`. It is safe to paste into a bug report: no address, name, text or secret. */
export interface Check {
  id: string;
  status: "ok" | "warn" | "fail" | "skip";
  detail: string;
  fix?: string;
}
