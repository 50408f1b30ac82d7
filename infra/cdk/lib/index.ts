export { EksJanitor } from "./eks-janitor";
export type { EksJanitorProps, EksJanitorSettings } from "./props";
