"""Stop words, common programming words, and the stemmer's irregular forms and suffixes."""

_STOP_WORDS = """
    a about above after again all also am an and any are aren as at be because been before being between both but by
    can could couldn d did didn do does doesn doing don done during each either else ever for from had has hasn have
    haven having he her here hers herself him himself his how i if in into is isn it its itself just let ll m many may
    me might more most much must my myself no nor not now of on once only or other our ours out over own please re s
    same shall she should shouldn so some such t than that the their theirs them then there these they this those
    through to too under until up us ve very was wasn we were what when where whether which while who whom whose why
    will with would wouldn yet you your yours
"""
_COMMON_WORDS = """
    able accept access actual actually add agent ahead allow almost along already always another answer anything api
    app application apply approach argument around array ask assume attempt available avoid away back bad base basic
    begin behavior behaviour below best better big bit block bottom branch break bring bug build button call cannot
    case cause change check choose class claude clean clear click close code codebase codex column come command
    comment commit common compare complete component config configuration confirm consider contain content context
    continue convert copy correct count create current currently data date day debug decide default define delete
    depend dependency describe description design detail dev differ difference different directory display doc
    document documentation down drop early easy edit empty enable end enough ensure entry error even every everything
    exactly example exist expect explain extra fact fail failure false fast feature feel few field figure file find
    fine finish first fix folder follow form format full function general generate get git give go good great guess
    half hand handle happen hard hello help hey hi high hour however idea implement implementation import important
    improve include info information input inside install instead issue item keep key kind know large last late later
    latest least leave left less level library like line link list little load local log logic long look lot low
    machine main make manual match maybe md mean merge message method mind minute miss mode model modify module moment
    month move name need never new next nice none note nothing number object ok okay old one open option order output
    package page parameter part pass path people per pick place plan point possible pr prefer pretty previous print
    probably problem process project proper provide pull push put py python question quick quite rather read readme
    ready real really reason refactor remove rename replace repo repository report request require resolve response
    rest result return review right row run save say script second section see seem select send separate server
    service set setting setup short show side similar simple simplify since single size slow small something sometimes
    sort sound source specific split src start state step still stop string structure stuff suggest summary support
    sure switch system table take talk task tell test text thank thing think though three time today together tool top
    true try turn twice two type understand unit unless update usage use user usually valid value variable verify
    version view wait want warning way week well whole within without word work write wrong year yes 追加 削除 変更
    修正 更新 作成 実装 実行 確認 設定 処理 表示 説明 対応 使用 利用 必要 場合 問題 原因 方法 内容 結果 情報 機能 関数
    変数 引数 画面 入力 出力 保存 取得 生成 失敗 成功 完了 開始 終了 作業 調査 検討 改善 整理 部分 全部 全体 最初 最後
    最新 今日 今回 前回 以下 以上 以前 現在 時間 自分 名前 簡単 可能 一度 一覧 文字 動作 状態 理由 意味 指定 定義 依存
    お願 了解 大丈 丈夫 本当 一緒 質問 提案 方針 仕様 環境 開発 自動 手動 存在 発生 参照 適用 対象 複数 通常 注意 計画
    ファイル コード テスト エラー データ コミット プッシュ ブランチ マージ レビュー ログ バグ ユーザー ユーザ
    メッセージ リスト ページ ボタン コマンド プロジェクト ディレクトリ フォルダ クラス メソッド モジュール パッケージ
    ライブラリ バージョン インストール インポート ビルド チェック コメント ドキュメント オプション サーバー サーバ
    アプリ スクリプト リファクタリング タスク システム ツール テーブル キー パス
"""
_IRREGULAR_FORMS = """
    become:became begin:began:begun break:broke:broken bring:brought build:built buy:bought catch:caught
    child:children choose:chose:chosen come:came draw:drew:drawn drive:drove:driven eat:ate:eaten fall:fell feel:felt
    find:found fly:flew forget:forgot:forgotten freeze:froze:frozen get:got:gotten give:gave:given
    go:went:gone:goes:going grow:grew:grown hang:hung hear:heard hide:hid:hidden hold:held index:indices keep:kept
    know:knew:known lead:led lose:lost make:made mean:meant meet:met pay:paid rebuild:rebuilt
    rewrite:rewrote:rewritten run:ran say:said see:saw:seen sell:sold send:sent show:shown sleep:slept
    speak:spoke:spoken spend:spent stick:stuck take:took:taken teach:taught tell:told think:thought throw:threw:thrown
    understand:understood use:used:using win:won write:wrote:written
"""
_SUFFIXES = "ization ication ation ition ment ness ship ize ate ion ity ive ful ance ence ure ly er al ic"
# In folded form: without the breve and the diaeresis.
_RUSSIAN_ENDINGS = """
    а е и о у ы ь ю я ам ах ая ев ее еи ем ет ие ии ию ия их им ит ов ое ои ом ую ые ыи ым ых ью ья ют ям ях ами ать
    его ему еть ием ими ить ого ому ыми ями иями иях
"""
_ARABIC_ARTICLES = "ال وال بال كال فال لل"

STOP_WORDS = frozenset(_STOP_WORDS.split())
COMMON_WORDS = frozenset(_COMMON_WORDS.split())  # frequent in any programming session, so weak evidence of relevance
AUTHOR_ROLES = frozenset(("person", "human", "agent", "drafter", "agent-kit", "tool"))  # authors that are not names
IRREGULAR_BASE_FORMS = {
    form: base for base, *forms in (entry.split(":") for entry in _IRREGULAR_FORMS.split()) for form in forms
}
DERIVATIONAL_SUFFIXES = tuple(_SUFFIXES.split())
RUSSIAN_ENDINGS = tuple(_RUSSIAN_ENDINGS.split())
ARABIC_ARTICLES = tuple(_ARABIC_ARTICLES.split())
